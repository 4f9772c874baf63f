"""Runs in one SQLite file, which several processes can share."""

import hashlib
import os
import sqlite3
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import filelock

from retinue.core.errors import StoreError
from retinue.core.forking import around_fork
from retinue.core.private_files import (
    BESIDE,
    DEFAULT_HOME,
    compact,
    make_private,
    private_file,
    private_folder,
)
from retinue.storage.blobs import Blobs
from retinue.storage.rows import LOCK_FUNCTION
from retinue.storage.schema import FORMAT_VERSION, upgrade
from retinue.storage.sql import SqlStore
from retinue.storage.store import RunBusy

WAIT_FOR_LOCK_SECONDS = 15

_APPLICATION_ID = int.from_bytes(b"RTNU")
_OLDEST_SQLITE = (3, 35)  # the first with RETURNING
_ADVICE = {
    "SQLITE_READONLY": "Copy it to a place where you may write.",
    "SQLITE_FULL": "Free some disk space, then resume the run.",
    "SQLITE_IOERR": "The disk may be full. Free some space, then resume the run.",
    "SQLITE_BUSY": "Another program holds it. Close that, then resume the run.",
    "SQLITE_CORRUPT": "Restore a backup, or try the sqlite3 shell's .recover on a copy.",
    "SQLITE_NOTADB": "It is damaged. Restore a backup, or name another file.",
}


class SqliteStore(SqlStore):
    home: Path

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"A store needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}."
                " Use a newer Python, or a store in PostgreSQL."
            )
        super().__init__()
        self.path, self.place = path, f"in {path}"
        self.home = path.with_name(path.name + BESIDE)
        self.blobs = Blobs(self.home / "contents")
        self._connection: sqlite3.Connection | None = None
        around_fork(
            self,
            before=SqliteStore._pause,
            in_parent=lambda store: store._in_use.release(),
            in_child=SqliteStore._start_afresh,
        )

    def _execute(self, statement: str, *values: object) -> list[Any]:
        try:
            database = self._database
        except (OSError, sqlite3.OperationalError):
            if statement.lstrip().startswith("SELECT") and self.path.is_file():
                with closing(self._connect_to_read()) as reader:
                    if _execute(reader, "PRAGMA user_version") == [FORMAT_VERSION]:
                        return _execute(reader, statement, *values)
            raise
        return _execute(database, statement, *values)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def _lock(self, run: str) -> Callable[[], object]:
        """Take the run's file lock, which the system lets go of when its process dies."""
        name = hashlib.sha256(run.encode()).hexdigest()[:24]
        lock = self._file_lock(name)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise RunBusy(run) from None

        def unlock() -> None:
            # Deleted while it is held, so that whoever gets the old file sees that it is gone.
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()

        return unlock

    def _explain(self, error: Exception) -> str:
        kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        return f"{self.path}: {error}. {_ADVICE.get(kind, '')}".strip()

    def _compact(self) -> None:
        compact(self._database)

    def _file_lock(self, name: str) -> filelock.BaseFileLock:
        path = private_folder(self.home / "locks") / name
        return filelock.FileLock(path, mode=0o600, thread_local=False)

    def _pause(self) -> None:
        """Close the connection before a fork, since an open one spoils the child's locks."""
        self._in_use.acquire()
        if self._connection:
            self._connection.close()
            self._connection = None

    @property
    def _database(self) -> sqlite3.Connection:
        if self._connection is None:
            # Switching to WAL does not wait for other processes, so first-time set-up takes turns.
            with self._file_lock("set-up"), closing(self._connect()) as database:
                self._set_up(database)
            self._connection = self._connect()
            weakref.finalize(self, self._connection.close)
        return self._connection

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(
            private_file(self.path),
            timeout=WAIT_FOR_LOCK_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        # Here each transaction keeps all other writers out, so a lock has nothing to add.
        database.create_function(LOCK_FUNCTION, 1, lambda _: None)
        return database

    def _connect_to_read(self) -> sqlite3.Connection:
        """Connect on a full or read-only disk, where SQLite cannot make its other files."""
        log = Path(f"{self.path}-wal")
        unlocked = "vfs=win32-none" if os.name == "nt" else "vfs=unix-none"
        how = unlocked if log.exists() and log.stat().st_size else "immutable=1"
        reader = sqlite3.connect(f"{self.path.as_uri()}?mode=ro&{how}", uri=True)
        reader.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the log's index in memory
        return reader

    def _set_up(self, database: sqlite3.Connection) -> None:
        ((owner, version, tables),) = database.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        )
        if tables and owner != _APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database. Name a new file.")
        if tables and version == FORMAT_VERSION:
            return
        database.execute("PRAGMA journal_mode = WAL")
        with database:
            database.execute("BEGIN IMMEDIATE")
            upgrade(
                partial(_execute, database), version if tables else 0, self.path, postgres=False
            )
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self._make_private()

    def _make_private(self) -> None:
        """Hide the store from other local users, whom earlier releases let read it."""
        with suppress(OSError):  # only its owner may change that
            make_private(self.home)
            if self.path.parent.name == DEFAULT_HOME:
                make_private(self.path.parent)
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self.path}{suffix}").chmod(0o600)


def _execute(database: sqlite3.Connection, statement: str, *values: object) -> list[Any]:
    return [row[0] for row in database.execute(statement, values)]
