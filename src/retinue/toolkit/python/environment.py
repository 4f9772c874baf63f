"""The Python that a sandbox runs: Retinue's own, or a project's virtual environment."""

import ast
import json
import os
import re
import site
import subprocess
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from retinue.core.errors import ConfigError

_OLDEST = (3, 9)
_ABOUT = (
    "import json, sys, sysconfig; print(json.dumps("
    "[sys.version_info[:2], sys.base_prefix, sysconfig.get_path('stdlib')]))"
)


@dataclass(frozen=True)
class Environment:
    executable: Path
    version: tuple[int, ...]
    prefix: Path
    base: Path
    stdlib: Path
    packages: list[Path]

    def parts(self) -> list[Path]:
        """One by one, since a prefix may be the project's folder or the user's home."""
        parts = [self.base / "lib", self.base / "lib64", self.stdlib, *self.packages]
        if (self.prefix / "pyvenv.cfg").exists() or (self.prefix / "conda-meta").exists():
            parts += [self.prefix / "bin", self.prefix / "pyvenv.cfg"]
        return [*parts, *(part.resolve() for part in parts), self.executable.resolve()]

    def links(self) -> list[Path]:
        """The names by which its executable is reached."""
        links = [self.executable.with_name(name) for name in ("python", "python3")]
        link = self.executable
        while link.is_symlink():
            links.append(link)
            link = Path(os.path.normpath(link.parent / link.readlink()))
        return [*dict.fromkeys([*links, link])]

    def has(self, package: str) -> bool:
        return any((folder / package).is_dir() for folder in self.packages)

    def editable_projects(self) -> dict[str, list[str]]:
        """By each one's top, the folders in it from which its code is imported, such as `src`."""
        projects = []
        for installed in distributions(path=[*map(str, self.packages)]):
            with suppress(ValueError, LookupError, TypeError):
                origin = json.loads(installed.read_text("direct_url.json") or "")
                if origin["dir_info"]["editable"]:
                    projects.append(Path(url2pathname(urlsplit(origin["url"]).path)))
        files = (file for folder in self.packages for file in folder.glob("*.pth"))
        named = [Path(line) for f in files for line in f.read_text(errors="replace").splitlines()]
        finders = (f for folder in self.packages for f in folder.glob("__editable__*finder.py"))
        named += (folder for finder in finders for folder in _mapped_by(finder))
        return {
            str(top): [*(str(p.relative_to(top)) for p in named if p.is_relative_to(top)), "."]
            for top in projects
        }


def _mapped_by(finder: Path) -> list[Path]:
    """setuptools lists an unusual layout's packages in a module, which is read and never run."""
    with suppress(OSError, ValueError, SyntaxError, TypeError, AttributeError):
        if found := re.search(r"^MAPPING\b.*?= (\{.*\})$", finder.read_text("utf-8"), re.M):
            places = {name: Path(place) for name, place in ast.literal_eval(found[1]).items()}
            return [place.parent for name, place in places.items() if place.stem == name]
    return []


def environment_at(folder: Path | None) -> Environment:
    """Retinue's own for None. It blocks, and raises `ConfigError` for an unfit one."""
    if folder is None:
        packages = [
            *site.getsitepackages(),
            *[site.getusersitepackages()] * bool(site.ENABLE_USER_SITE),
        ]
        places = map(Path, (sys.prefix, sys.base_prefix, sysconfig.get_path("stdlib")))
        prefix, base, stdlib = places
        return Environment(
            Path(sys.executable), sys.version_info[:2], prefix, base, stdlib, [*map(Path, packages)]
        )
    executable = folder / "bin" / "python"
    try:  # without `site`, which would run the environment's own code outside the sandbox
        said = subprocess.check_output([executable, "-I", "-S", "-c", _ABOUT], env={}, timeout=30)
        (major, minor), base, stdlib = json.loads(said)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise ConfigError(f"python.environment: {executable} does not run: {error}") from None
    if (major, minor) < _OLDEST:
        raise ConfigError(f"python.environment has Python {major}.{minor}, and needs 3.9 or later.")
    found = [*folder.glob(f"lib*/python{major}.{minor}*/site-packages")]
    return Environment(executable, (major, minor), folder, Path(base), Path(stdlib), found)
