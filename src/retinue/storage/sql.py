"""Runs in a SQL database. What SQLite and PostgreSQL have in common."""

import asyncio
import re
import threading
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, suppress
from itertools import chain
from typing import Any, TypeVar

from retinue.core.errors import RetinueError, StoreError
from retinue.core.events import Event, dump_event, parse_event
from retinue.core.identity import Identity
from retinue.core.run import RunSummary
from retinue.storage.rows import Execute, hold, hold_thread, read_events, write_events, write_key
from retinue.storage.schema import TABLES_BY_USER
from retinue.storage.store import (
    POLL_SECONDS,
    RunBusy,
    RunFilter,
    Store,
    Thread,
    Withdrawn,
    digests_in,
    readable,
)

T = TypeVar("T")
_LONG_THREAD, _THREADS_KEPT = 100, 16
_SIGNALS = "SELECT run || ' ' || attempt || '\n' || event FROM signals ORDER BY number"
_POST_SIGNAL = """
INSERT INTO signals (run, id, attempt, event) VALUES (?, ?, ?, ?)
ON CONFLICT (run, id) DO UPDATE SET attempt = excluded.attempt
"""
_USES_OF_FILES = """
SELECT event FROM events WHERE event LIKE ?
UNION ALL SELECT job FROM queue UNION ALL SELECT file FROM uploads WHERE NOT used
"""


class SqlStore(Store):
    """A store with one connection, which it uses from one thread of its own."""

    def __init__(self) -> None:
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Make the store's thread and caches, also in a forked child, which inherits no threads."""
        self._worker = ThreadPoolExecutor(1, "retinue-store")
        self._in_use = threading.Lock()
        self._signals: dict[str, list[str]] = {}
        self._last_look = 0.0
        self._long_threads: dict[RunFilter, dict[str, list[RunSummary]]] = {}

    @abstractmethod
    def _execute(self, statement: str, *values: object) -> list[Any]:
        """Run a statement, and return the first column of its rows."""

    @abstractmethod
    def _transaction(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def _lock(self, run: str) -> Callable[[], object]:
        """Lock a run and return the function that unlocks it, or raise `RunBusy`."""

    @abstractmethod
    def _explain(self, error: Exception) -> str: ...

    @abstractmethod
    def _compact(self) -> None:
        """Drop what deleted rows have left behind in the database's files."""

    async def transact(self, work: Callable[[Execute], T]) -> T:
        def atomically() -> T:
            with self._transaction():
                return work(self._execute)

        return await self._do(atomically)

    async def query(self, statement: str, *values: object) -> list[Any]:
        """Run one statement in a transaction, and return the first column of its rows."""
        return await self.transact(lambda execute: execute(statement, *values))

    async def append(self, run: str, events: Sequence[Event], summary: RunSummary | None) -> None:
        await self.transact(lambda execute: write_events(execute, run, events, summary))

    async def load(self, run: str, after: int = 0, most: int | None = None) -> list[Event]:
        return await self._do(lambda: read_events(self._execute, run, after, most))

    async def load_numbered(self, run: str, numbers: Sequence[int]) -> list[Event]:
        """Load only the events with these numbers, of which there may be a few hundred."""
        listed = ", ".join(f"{number:d}" for number in [0, *numbers])
        query = f"SELECT event FROM events WHERE run = ? AND seq IN ({listed}) ORDER BY seq"
        return [*map(parse_event, await self._do(lambda: self._execute(query, run)))]

    async def runs(self, wanted: RunFilter) -> list[RunSummary]:
        conditions = {
            "thread = ?": wanted.thread,
            "owner = ?": wanted.owner,
            "user_id = ?": wanted.user,
            "status = ?": wanted.status,
            "started >= ?": wanted.since,
            "started < ?": wanted.before,
        }
        given = {condition: value for condition, value in conditions.items() if value is not None}
        terms, holds = wanted.terms, "searched LIKE ? ESCAPE '!'"
        searches = [f"({' OR '.join([holds] * len(some))})" for some in terms]
        limit = "" if wanted.last is None else f"LIMIT {wanted.last:d}"
        where = " AND ".join([*given, *searches, "TRUE"])
        query = f"SELECT summary FROM runs WHERE {where} ORDER BY number DESC {limit}"
        values = [*given.values(), *map(_anywhere, chain.from_iterable(terms))]
        return await self._do(lambda: self._summaries(wanted, self._execute(query, *values)[::-1]))

    def _summaries(self, wanted: RunFilter, rows: list[str]) -> list[RunSummary]:
        """Parse summaries, and those of a long thread only once, as each turn reads them all."""
        if wanted.thread is None or len(rows) < _LONG_THREAD:
            return readable(RunSummary, rows)
        known = self._long_threads.pop(wanted, {})
        parsed = {row: known.get(row) or readable(RunSummary, [row]) for row in rows}
        self._long_threads = dict([*self._long_threads.items(), (wanted, parsed)][-_THREADS_KEPT:])
        return [*chain.from_iterable(parsed.values())]

    async def check_thread(self, who: Identity, thread: str) -> None:
        await self._do(lambda: hold_thread(self._execute, who, thread))

    async def delete(self, runs: Sequence[str]) -> list[str]:
        def delete() -> list[str]:
            deleted, digests, latest, self._long_threads = [], set[str](), 0.0, {}
            for run in runs:
                with suppress(RunBusy), ExitStack() as held:
                    held.callback(self._lock(run))
                    with self._transaction():
                        hold(self._execute, write_key(run))
                        summaries = self._execute(
                            "DELETE FROM runs WHERE id = ? RETURNING summary", run
                        )
                        self._execute("DELETE FROM signals WHERE run = ?", run)
                        stored = self._execute(
                            "DELETE FROM events WHERE run = ? RETURNING event", run
                        )
                    deleted.append(run)
                    digests |= digests_in(stored)
                    latest = max([latest, *(s.updated for s in readable(RunSummary, summaries))])
            self._remove_unused(digests, latest)
            return deleted

        return await self._do(delete)

    async def owners_of(self, user: str) -> set[str | None]:
        query = " UNION ".join(f"SELECT owner FROM {t} WHERE user_id = ?" for t in TABLES_BY_USER)
        owners = await self._do(lambda: self._execute(query, *[user] * len(TABLES_BY_USER)))
        return {owner or None for owner in owners}

    async def queued_threads(self) -> set[Thread]:
        query = "SELECT DISTINCT thread || '\n' || owner FROM queue"  # no id holds a line break
        rows = (row.partition("\n") for row in await self._do(lambda: self._execute(query)))
        return {(owner or None, thread) for thread, _, owner in rows}

    async def withdraw_requests(self, who: Identity) -> Withdrawn:
        def withdraw(execute: Execute) -> Withdrawn:
            theirs, whose = "WHERE owner = ? AND user_id = ?", (who.owner or "", who.user or "")
            schedules = execute(f"DELETE FROM schedules {theirs} RETURNING name", *whose)
            execute(f"DELETE FROM deliveries {theirs}", *whose)
            runs = execute(f"SELECT run FROM queue {theirs}", *whose)
            jobs = execute(f"DELETE FROM queue {theirs} RETURNING job", *whose)
            return Withdrawn(runs, len(schedules), digests_in(jobs))

        return await self.transact(withdraw)

    async def erase(self, digests: Collection[str]) -> int:
        def erase() -> int:
            gone = self._remove_unused({*digests}, time.time())
            self._compact()
            return gone

        return await self._do(erase)

    def _remove_unused(self, digests: set[str], unless_put_after: float) -> int:
        if digests:
            digests -= digests_in(self._execute(_USES_OF_FILES, '%"digest":"%'))
            for digest in digests.intersection(self._execute("SELECT digest FROM uploads")):
                self._execute("DELETE FROM uploads WHERE digest = ?", digest)
            self.blobs.remove(digests, unless_put_after)
        return len(digests)

    async def post_signal(self, run: str, attempt: int, signal: Event) -> None:
        values = run, signal.request_id, attempt, dump_event(signal)
        await self._do(lambda: self._execute(_POST_SIGNAL, *values))

    async def drop_signal(self, run: str, request_id: str) -> None:
        drop = "DELETE FROM signals WHERE run = ? AND id = ?"
        await self._do(lambda: self._execute(drop, run, request_id))

    async def posted_signals(self, run: str, attempt: int) -> Iterable[str]:
        """Return the run's signals. All runs of this process share one look at the table."""
        if (now := time.monotonic()) - self._last_look >= POLL_SECONDS:
            self._last_look, found = now, defaultdict[str, list[str]](list)
            with suppress(StoreError):  # the run's own writes will report it
                for row in await self._do(lambda: self._execute(_SIGNALS)):
                    whose, _, signal = row.partition("\n")
                    found[whose].append(signal)
            self._signals = found
        return self._signals.get(f"{run} {attempt}", ())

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
        def alone() -> T:
            with self._in_use:
                return work()

        try:
            return await asyncio.wrap_future(self._worker.submit(alone))
        except RetinueError:
            raise
        except Exception as error:
            raise StoreError(f"Cannot use the store at {self._explain(error)}") from error


def _anywhere(term: str) -> str:
    """The pattern that finds the term, with no wildcard in it."""
    return "%" + re.sub(r"[%_!]", r"!\g<0>", term) + "%"
