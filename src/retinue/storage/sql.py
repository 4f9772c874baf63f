"""Runs in a SQL database. What SQLite and PostgreSQL have in common."""

import asyncio
import json
import re
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, suppress
from typing import Any, TypeVar

from retinue.core.errors import RetinueError, StoreError
from retinue.core.events import Event, dump_event
from retinue.core.run import RunSummary
from retinue.storage.store import RunBusy, RunFilter, Store, parse_journal

T = TypeVar("T")
Execute = Callable[..., list[Any]]
"""Runs a statement with its values, and gives the first column of its rows."""

POLL_SECONDS = 0.2
_ROWS_AT_ONCE = 300

_SAVE_SUMMARY = """
INSERT INTO runs (id, owner, thread, status, started, summary) VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET status = excluded.status, summary = excluded.summary
"""
_AWAITED_FILES = "SELECT job FROM queue UNION ALL SELECT file FROM uploads WHERE NOT used"
_DIGEST = re.compile(r'"digest":"(\w{64})"')


def read_events(execute: Execute, run: str, after: int) -> list[Event]:
    query = "SELECT event FROM events WHERE run = ? AND seq > ? ORDER BY seq"
    return parse_journal(run, execute(query, run, after), after)


def write_events(
    execute: Execute, run: str, events: Sequence[Event], summary: RunSummary | None
) -> None:
    for start in range(0, len(events), _ROWS_AT_ONCE):
        rows = [(run, e.seq, dump_event(e)) for e in events[start : start + _ROWS_AT_ONCE]]
        places = ", ".join(["(?, ?, ?)"] * len(rows))
        execute(f"INSERT INTO events VALUES {places}", *(v for row in rows for v in row))
    if summary:
        about = (summary.owner or "", summary.thread, summary.status, summary.started)
        execute(_SAVE_SUMMARY, run, *about, summary.model_dump_json())
        execute("DELETE FROM cancellations WHERE run = ?", run)


class SqlStore(Store):
    """One connection, used from one thread of its own."""

    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, "retinue-store")
        self._asked_to_cancel: dict[str, float] = {}
        self._last_look = 0.0

    @abstractmethod
    def _execute(self, statement: str, *values: object) -> list[Any]:
        """The first column of its rows."""

    @abstractmethod
    def _transaction(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def _lock(self, run: str) -> Callable[[], object]:
        """Raises `RunBusy`, or returns what unlocks."""

    @abstractmethod
    def _explain(self, error: Exception) -> str: ...

    def _keep_writers_out(self, run: str) -> None:
        """Until the transaction ends. Only a store that workers share has other writers."""

    async def transact(self, work: Callable[[Execute], T]) -> T:
        def atomically() -> T:
            with self._transaction():
                return work(self._execute)

        return await self._do(atomically)

    async def append(self, run: str, events: Sequence[Event], summary: RunSummary | None) -> None:
        await self.transact(lambda execute: write_events(execute, run, events, summary))

    async def load(self, run: str, after: int = 0) -> list[Event]:
        return await self._do(lambda: read_events(self._execute, run, after))

    async def runs(self, wanted: RunFilter) -> list[RunSummary]:
        conditions = {
            "thread = ?": wanted.thread,
            "owner = ?": wanted.owner,
            "status = ?": wanted.status,
            "started >= ?": wanted.since,
            "started < ?": wanted.before,
        }
        given = {condition: value for condition, value in conditions.items() if value is not None}
        limit = "" if wanted.last is None else f"LIMIT {wanted.last:d}"
        where = " AND ".join([*given, "TRUE"])
        query = f"SELECT summary FROM runs WHERE {where} ORDER BY number DESC {limit}"

        def read() -> list[RunSummary]:
            return list(
                map(RunSummary.model_validate_json, reversed(self._execute(query, *given.values())))
            )

        return await self._do(read)

    async def delete(self, runs: Sequence[str]) -> list[str]:
        def delete() -> list[str]:
            deleted, digests, latest = [], set[str](), 0.0
            for run in runs:
                with suppress(RunBusy), ExitStack() as held:
                    held.callback(self._lock(run))
                    stored = self._execute(
                        "SELECT event FROM events WHERE run = ? ORDER BY seq", run
                    )
                    with self._transaction():
                        self._keep_writers_out(run)
                        self._execute("DELETE FROM runs WHERE id = ?", run)
                        self._execute("DELETE FROM events WHERE run = ?", run)
                    deleted.append(run)
                    digests.update(*map(_DIGEST.findall, stored))
                    latest = max(latest, *(json.loads(last)["time"] for last in stored[-1:]), 0)
            if digests:
                kept = self._execute("SELECT event FROM events WHERE event LIKE ?", '%"digest":"%')
                kept += self._execute(_AWAITED_FILES)
                orphans = digests.difference(*map(_DIGEST.findall, kept))
                for digest in orphans.intersection(self._execute("SELECT digest FROM uploads")):
                    self._execute("DELETE FROM uploads WHERE digest = ?", digest)
                self.blobs.remove(orphans, latest)
            return deleted

        return await self._do(delete)

    async def ask_to_cancel(self, run: str) -> None:
        await self._do(
            lambda: self._execute(
                "INSERT INTO cancellations VALUES (?) ON CONFLICT DO NOTHING", run
            )
        )

    async def cancellation(self, run: str) -> None:
        """All the runs of this process share one look at the table."""
        since = time.monotonic()
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if (now := time.monotonic()) - self._last_look >= POLL_SECONDS:
                self._last_look = now
                with suppress(StoreError):  # the run's own writes will report it
                    asked = await self._do(lambda: self._execute("SELECT run FROM cancellations"))
                    self._asked_to_cancel = dict.fromkeys(asked, now)
            if self._asked_to_cancel.get(run, 0) > since:
                return

    @asynccontextmanager
    async def claim(self, run: str) -> AsyncIterator[None]:
        held = ExitStack()
        try:
            await self._do(lambda: held.callback(self._lock(run)))
            yield
        finally:
            with suppress(StoreError):  # a lost connection holds no lock
                await asyncio.shield(self._do(held.close))

    async def _do(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.wrap_future(self._worker.submit(work))
        except RetinueError:
            raise
        except Exception as error:
            raise StoreError(f"Cannot use the store at {self._explain(error)}") from error
