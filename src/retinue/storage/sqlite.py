"""Runs in one SQLite file, which several processes can share."""

import asyncio
import hashlib
import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import filelock

from retinue.core.errors import StoreError
from retinue.core.events import Event, dump_event
from retinue.core.run import RunSummary
from retinue.storage.blobs import Blobs
from retinue.storage.store import RunBusy, Store, parse_journal

T = TypeVar("T")

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"RTNU")
_WAIT_FOR_LOCK_SECONDS = 30

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    thread TEXT NOT NULL,
    status TEXT NOT NULL,
    started REAL NOT NULL,
    summary TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS runs_by_thread ON runs (thread);
CREATE TABLE IF NOT EXISTS events (
    run TEXT NOT NULL,
    seq INTEGER NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (run, seq)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.home: Path = path.parent
        self._files = path.with_name(f"{path.name}-files")
        self.blobs = Blobs(self._files / "contents")
        self._worker = ThreadPoolExecutor(1, "retinue-sqlite")

    async def append(self, run: str, events: Sequence[Event], summary: RunSummary | None) -> None:
        def write() -> None:
            rows = [(run, event.seq, dump_event(event)) for event in events]
            with self._database as database:
                database.executemany("INSERT INTO events VALUES (?, ?, ?)", rows)
                if summary:
                    database.execute(
                        "INSERT INTO runs (id, thread, status, started, summary)"
                        " VALUES (?, ?, ?, ?, ?) ON CONFLICT (id)"
                        " DO UPDATE SET status = excluded.status, summary = excluded.summary",
                        (
                            run,
                            summary.thread,
                            summary.status,
                            summary.started,
                            summary.model_dump_json(),
                        ),
                    )

        await self._do(write)

    async def load(self, run: str) -> list[Event]:
        query = "SELECT event FROM events WHERE run = ? ORDER BY seq"
        return await self._do(lambda: parse_journal(run, self._column(query, run)))

    async def thread(self, thread: str) -> list[RunSummary]:
        query = "SELECT summary FROM runs WHERE thread = ? ORDER BY number"
        rows = await self._do(lambda: self._column(query, thread))
        return [RunSummary.model_validate_json(row) for row in rows]

    @asynccontextmanager
    async def claim(self, run: str) -> AsyncIterator[None]:
        lock = filelock.FileLock(self._files / "locks" / _file_name(run), thread_local=False)

        def take() -> None:
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                raise RunBusy(run) from None

        try:
            await self._do(take)
            yield
        finally:
            await asyncio.shield(self._do(lock.release))

    def _column(self, query: str, *values: object) -> list[str]:
        return [row[0] for row in self._database.execute(query, values)]

    async def _do(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.wrap_future(self._worker.submit(work))
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"Cannot use the store at {self.path}: {_explain(error)}") from error

    @cached_property
    def _database(self) -> sqlite3.Connection:
        self.home.mkdir(parents=True, exist_ok=True)
        # Switching to WAL does not wait for other processes, so first-time set-up takes turns.
        with filelock.FileLock(self._files / "locks" / "set-up"), closing(self._connect()) as new:
            self._set_up(new)
        return self._connect()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self.path, _WAIT_FOR_LOCK_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
        )

    def _set_up(self, database: sqlite3.Connection) -> None:
        ((owner, version, tables),) = database.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        )
        if not tables:
            database.execute("PRAGMA journal_mode = WAL")
            database.executescript(_SCHEMA)
        elif owner != _APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database. Name a new file.")
        elif version > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format {version}, and this Retinue reads up to "
                f"{FORMAT_VERSION}. Upgrade Retinue to open it."
            )


def _file_name(run: str) -> str:
    # The digest keeps ids apart that differ only in case, on disks that ignore it.
    return f"{run}-{hashlib.sha256(run.encode()).hexdigest()[:6]}"


def _explain(error: Exception) -> str:
    advice = {
        "SQLITE_FULL": "Free some disk space, then resume the run.",
        "SQLITE_BUSY": "Another program holds it. Close that, then resume the run.",
        "SQLITE_CORRUPT": "Restore a backup, or try the sqlite3 shell's .recover on a copy.",
        "SQLITE_NOTADB": "Restore a backup, or name another file.",
    }
    return f"{error}. {advice.get(getattr(error, 'sqlite_errorname', ''), '')}".strip()
