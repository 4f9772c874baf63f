"""Runs in one SQLite file, which several processes can share."""

import hashlib
import sqlite3
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock

from retinue.core.errors import StoreError
from retinue.storage.blobs import Blobs
from retinue.storage.schema import FORMAT_VERSION, upgrade
from retinue.storage.sql import SqlStore
from retinue.storage.store import RunBusy

WAIT_FOR_LOCK_SECONDS = 15

_APPLICATION_ID = int.from_bytes(b"RTNU")
_ADVICE = {
    "SQLITE_FULL": "Free some disk space, then resume the run.",
    "SQLITE_IOERR": "The disk may be full. Free some space, then resume the run.",
    "SQLITE_BUSY": "Another program holds it. Close that, then resume the run.",
    "SQLITE_CORRUPT": "Restore a backup, or try the sqlite3 shell's .recover on a copy.",
    "SQLITE_NOTADB": "It is damaged. Restore a backup, or name another file.",
}


class SqliteStore(SqlStore):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.home, self.place = path, path.parent, f"in {path}"
        self._beside = path.with_name(f"{path.name}-files")
        self.blobs = Blobs(self._beside / "contents")

    def _execute(self, statement: str, *values: object) -> list[Any]:
        return [row[0] for row in self._database.execute(statement, values)]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def _lock(self, run: str) -> Callable[[], object]:
        """The system lets go of a file's lock when its process dies."""
        name = hashlib.sha256(run.encode()).hexdigest()[:24]
        lock = filelock.FileLock(self._beside / "locks" / name, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise RunBusy(run) from None
        return lock.release

    def _explain(self, error: Exception) -> str:
        kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        return f"{self.path}: {error}. {_ADVICE.get(kind, '')}".strip()

    @cached_property
    def _database(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Switching to WAL does not wait for other processes, so first-time set-up takes turns.
        turn = filelock.FileLock(self._beside / "locks" / "set-up")
        with turn, closing(self._connect()) as database:
            self._set_up(database)
        database = self._connect()
        weakref.finalize(self, database.close)
        return database

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self.path, timeout=WAIT_FOR_LOCK_SECONDS, isolation_level=None, check_same_thread=False
        )

    def _set_up(self, database: sqlite3.Connection) -> None:
        ((owner, version, tables),) = database.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        )
        if tables and owner != _APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database. Name a new file.")
        if steps := upgrade(version if tables else 0, self.path, postgres=False):
            stamp = (
                f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}"
            )
            database.execute("PRAGMA journal_mode = WAL")
            database.executescript(f"BEGIN; {steps} {stamp}; COMMIT")
