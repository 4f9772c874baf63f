"""Files' contents in PostgreSQL. Each machine keeps copies of those that it has used."""

import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg

from retinue.core.private_files import private_file
from retinue.core.threads import in_thread
from retinue.storage.blobs import Blobs
from retinue.storage.postgres.link import Link, execute

_PART_BYTES = 4 * 1024**2
_MOST_AT_ONCE = 2
_GRACE_SECONDS = 10  # a copy that is newer may be on its way into the database again


class PostgresBlobs(Blobs):
    def __init__(self, folder: Path, link: Link) -> None:
        super().__init__(folder)
        self._link = link
        self._turns = threading.Semaphore(_MOST_AT_ONCE)

    def path(self, digest: str) -> Path:
        if not (path := self._place(digest)).exists():
            self._download(digest, path)
        return path

    async def fetch(self, digest: str) -> Path:
        at_hand = self._place(digest)
        return at_hand if at_hand.exists() else await in_thread(self.path, digest)

    def put_all(self, contents: Sequence[bytes | Path]) -> list[tuple[str, int]]:
        kept = super().put_all(contents)
        sizes = dict(sorted(kept))  # in one order, so that two of these cannot deadlock
        renew = "UPDATE contents SET put = ? WHERE digest = ANY(?) AND part = 0 RETURNING digest"
        insert = "INSERT INTO contents VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING"
        with self._database() as database:
            known = {*execute(database, renew, time.time(), [*sizes])}
            if new := [digest for digest in sizes if digest not in known]:
                execute(database, "DELETE FROM erased WHERE digest = ANY(?)", new)
                parts = (part for digest in new for part in self._parts(digest, sizes[digest]))
                database.cursor().executemany(insert, parts)
        return kept

    def _parts(self, digest: str, size: int) -> Iterator[tuple[str, int, float, bytes]]:
        with self._place(digest).open("rb") as file:
            for part in range(size // _PART_BYTES + 1):
                yield digest, part, time.time(), file.read(_PART_BYTES)

    def remove(self, digests: Iterable[str], unless_put_after: float) -> None:
        digests = list(digests)
        old = "SELECT digest FROM contents WHERE digest = ANY(?) AND part = 0 AND put <= ?"
        with self._database() as database:
            erase = f"DELETE FROM contents WHERE digest IN ({old}) RETURNING digest"
            gone = [*{*execute(database, erase, digests, unless_put_after)}]
            execute(
                database, "INSERT INTO erased SELECT unnest(?::text[]) ON CONFLICT DO NOTHING", gone
            )
        super().remove(digests, unless_put_after)

    def drop_stale_copies(self) -> None:
        """Delete this machine's copies of contents that another machine has deleted."""
        if copies := [path.name for path in self.folder.glob("*") if len(path.name) == 64]:
            with self._database() as database:
                gone = execute(database, "SELECT digest FROM erased WHERE digest = ANY(?)", copies)
            super().remove(gone, time.time() - _GRACE_SECONDS)

    def _download(self, digest: str, path: Path) -> None:
        draft = self.folder / f"draft-{uuid.uuid4().hex}"
        query = "SELECT bytes FROM contents WHERE digest = %s ORDER BY part"
        try:
            with self._database() as database:
                if not execute(database, "SELECT 1 FROM contents WHERE digest = ?", digest):
                    return  # format 1 kept it on another machine; only what reads it should fail
                with private_file(draft).open("wb") as file:
                    for (part,) in database.cursor(binary=True).stream(query, [digest]):
                        file.write(part)
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def _database(self) -> Iterator[psycopg.Connection[Any]]:
        """Open a connection for contents alone, so that a large file holds up no journal."""
        try:
            with self._turns, self._link.connect() as database, database.transaction():
                yield database
        except (psycopg.Error, OSError) as error:
            raise self._link.failure(error) from error
