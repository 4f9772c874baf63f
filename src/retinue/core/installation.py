"""How Retinue was installed, and so how to install it again. No public index has it.

Installers record the origin in `direct_url.json` (PEP 610).
"""

import json
import os
import shlex
import sys
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit
from urllib.request import url2pathname


@dataclass(frozen=True)
class Installation:
    version: str = ""
    url: str | None = None
    """The origin as pip takes it, without credentials, or None for someone's own index."""
    path: Path | None = None
    """The folder, wheel or repository, if that was on this machine."""
    is_editable: bool = False

    @classmethod
    def find(cls) -> Self:
        try:
            installed = distribution("retinue")
        except PackageNotFoundError:  # it runs from a checkout that is on PYTHONPATH
            checkout = Path(__file__).parents[3]
            return cls(url=checkout.as_uri(), path=checkout, is_editable=True)
        try:
            origin = json.loads(installed.read_text("direct_url.json") or "")
            address = urlsplit(origin["url"])
            path = Path(url2pathname(address.path)) if address.scheme == "file" else None
            is_editable = bool(origin.get("dir_info", {}).get("editable"))
            return cls(installed.version, _url_of(origin), path, is_editable)
        except (ValueError, LookupError, TypeError):
            return cls(installed.version)

    @property
    def is_gone(self) -> bool:
        """Whether the place that Retinue was installed from has since been moved or deleted."""
        return self.path is not None and not os.path.exists(self.path)  # noqa: PTH110 - never raises

    def requirement(self, extras: str) -> str:
        """The line with which a project depends on this Retinue."""
        return f"retinue[{extras}] @ {self.url}" if self.url else self._by_version(extras)

    def command(self, extras: str) -> str:
        """The shell command that adds the extras to the Python that is running."""
        if self.is_gone:  # the installed copy satisfies this, so only the extras are fetched
            wanted = [self._by_version(extras)]
        elif self.is_editable:
            wanted = ["-e", f"{self.path}[{extras}]"]
        else:
            wanted = [self.requirement(extras)]
        if find_spec("pip"):
            return shell_line(sys.executable, "-m", "pip", "install", *wanted)
        return shell_line("uv", "pip", "install", "--python", sys.executable, *wanted)

    def _by_version(self, extras: str) -> str:
        return f"retinue[{extras}]=={self.version}"


def shell_line(*words: str) -> str:
    """The words as a command, quoted for this system's shell."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(f'"{word}"' if {*word} & {*" []&^(),;=@#"} else word for word in words)


def _url_of(origin: dict[str, Any]) -> str:
    address = urlsplit(origin["url"])
    # SSH needs its account's name. Elsewhere a name may be a token, and so may a query.
    account = f"{address.username}@" if address.username and address.scheme == "ssh" else ""
    url = f"{address.scheme}://{account}{address.netloc.rpartition('@')[2]}{address.path}"
    if repository := origin.get("vcs_info"):
        # The pip that comes with Python 3.11 refuses a repository's URL that has no host.
        url = url.replace("file:///", "file://localhost/", 1)
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    return f"{url}#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else url
