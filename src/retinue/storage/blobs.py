"""The contents of files, each kept once under its digest and never changed.

A workspace is only names in a journal that point here, so no name can lead anywhere else.
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from retinue.core.errors import StoreError
from retinue.core.private_files import private_file, private_folder

_AT_ONCE = 16


def digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Blobs:
    """A folder of contents by digest. All of its methods block, except `fetch`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self._place(digest)

    async def fetch(self, digest: str) -> Path:
        """Return a content's path without blocking the event loop."""
        return self._place(digest)

    def put(self, content: bytes | Path) -> tuple[str, int]:
        """Keep a content, and return its digest and size. A file is moved, so give a copy."""
        return self.put_all([content])[0]

    def put_all(self, contents: Sequence[bytes | Path]) -> list[tuple[str, int]]:
        drafts = [self.folder / f"draft-{uuid.uuid4().hex}" for _ in contents]
        try:
            private_folder(self.folder)
            kept = [*map(_write, contents, drafts)]
            if len(drafts) == 1:
                _flush(drafts)
            else:  # a disk commits many waiting files together
                with ThreadPoolExecutor(_AT_ONCE) as pool:
                    [*pool.map(_flush, (drafts[start::_AT_ONCE] for start in range(_AT_ONCE)))]
            for draft, (digest, _) in zip(drafts, kept, strict=True):
                draft.replace(self._place(digest))
        except OSError as error:
            for draft in drafts:
                with suppress(OSError):
                    draft.unlink()
            raise StoreError(f"Cannot keep a file in {self.folder}: {error}") from error
        return kept

    def remove(self, digests: Iterable[str], unless_put_after: float) -> None:
        """Delete contents, but none that was put again and may be about to enter a journal."""
        removed = False
        for path in map(self._place, digests):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime <= unless_put_after:
                    path.unlink()
                    removed = True
        if removed:  # tools keep there what they have made of the contents, and can make it again
            shutil.rmtree(self.folder / "derived", ignore_errors=True)

    def drop_stale_copies(self) -> None:
        """Do nothing, since only a store that several machines share has copies."""

    def _place(self, digest: str) -> Path:
        if not digest.isalnum():
            raise StoreError(f"The store is damaged: {digest!r} is no digest.")
        return self.folder / digest


def _write(content: bytes | Path, draft: Path) -> tuple[str, int]:
    if isinstance(content, bytes):
        private_file(draft).write_bytes(content)
        return hashlib.sha256(content).hexdigest(), len(content)
    shutil.move(content, draft)
    draft.chmod(0o600)
    return digest_of_file(draft), draft.stat().st_size


def _flush(files: Sequence[Path]) -> None:
    for path in files:
        with path.open("r+b", buffering=0) as file:
            os.fsync(file)
