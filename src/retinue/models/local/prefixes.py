"""Keep what the model has made of a prompt's stable start, across calls and across processes.

Reading a few hundred tokens takes a small machine many seconds; loading the result takes none.
"""

import contextlib
import hashlib
import os
from importlib.metadata import version
from pathlib import Path

import httpx

from retinue.core.cache import cache_folder

_MOST_BYTES = 2_000_000_000


def clear() -> None:
    """Delete every saved state, since one may hold an attached file's columns and values. Blocks.

    The folder stays, because a model that is running saves into it.
    """
    for path in _folder().glob("*"):
        path.unlink(missing_ok=True)


def _folder() -> Path:
    return cache_folder() / "prompts"


def states_folder() -> Path | None:
    """Where the states are kept; None if the cache cannot be written."""
    folder = _folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder


class Prefixes:
    """Only ever an optimisation: whatever goes wrong, the prompt is simply read again."""

    def __init__(self, client: httpx.Client, folder: Path, model: Path) -> None:
        self._client = client
        self._folder = folder
        stat = model.stat()
        self._identity = f"{model} {stat.st_size} {stat.st_mtime_ns} {version('xllamacpp')}"

    def restore(self, prefix: str) -> bool:
        path = self._path(prefix)
        try:
            os.utime(path)
        except OSError:
            return False
        return self._slot("restore", path)

    def save(self, prefix: str) -> None:
        """Keep the model's present state, which must be that after reading `prefix`."""
        path = self._path(prefix)
        partial = path.with_suffix(f".{os.getpid()}")
        with contextlib.suppress(OSError):
            if self._slot("save", partial):
                partial.replace(path)
            partial.unlink(missing_ok=True)
            self._evict()

    def _path(self, prefix: str) -> Path:
        digest = hashlib.sha256(f"{self._identity} {prefix}".encode(errors="replace"))
        return self._folder / f"{digest.hexdigest()[:32]}.state"

    def _slot(self, action: str, path: Path) -> bool:
        reply = self._client.post(f"/slots/0?action={action}", json={"filename": path.name})
        return reply.is_success

    def _evict(self) -> None:
        size = 0
        for path in sorted(self._folder.iterdir(), key=lambda path: -path.stat().st_mtime):
            size += path.stat().st_size
            if size > _MOST_BYTES:
                path.unlink()
