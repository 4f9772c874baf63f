"""The contents of files, each kept once under its digest and never changed.

A workspace is only names in a journal that point here, so no name can lead anywhere else.
"""

import hashlib
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from retinue.core.errors import StoreError


class Blobs:
    """Its methods block, but for `fetch`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self._place(digest)

    async def fetch(self, digest: str) -> Path:
        """The same as `path`, for the event loop."""
        return self._place(digest)

    def put(self, content: bytes | Path) -> tuple[str, int]:
        """Returns the digest and the size."""
        draft = self.folder / f"draft-{uuid.uuid4().hex}"
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if isinstance(content, bytes):
                draft.write_bytes(content)
            else:
                _copy(content, draft)
            with draft.open("r+b") as file:
                digest, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
                os.fsync(file.fileno())
            draft.replace(self._place(digest))
        except (OSError, sqlite3.Error) as error:
            draft.unlink(missing_ok=True)
            raise StoreError(f"Cannot keep a file in {self.folder}: {error}") from error
        return digest, size

    def remove(self, digests: Iterable[str], unless_put_after: float) -> None:
        """One that was put again since may be about to enter a journal."""
        for path in map(self._place, digests):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime <= unless_put_after:
                    path.unlink()

    def _place(self, digest: str) -> Path:
        if not digest.isalnum():
            raise StoreError(f"The store is damaged: {digest!r} is no digest.")
        return self.folder / digest


def _copy(source: Path, target: Path) -> None:
    if not Path(f"{source}-wal").exists():
        shutil.copyfile(source, target)
        return
    # The latest rows of a SQLite database that is in use lie in its log, not in its file.
    with (
        closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as original,
        closing(sqlite3.connect(target)) as copy,
    ):
        original.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")
