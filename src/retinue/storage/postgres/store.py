"""Runs in a PostgreSQL database, which processes on several machines can share."""

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from retinue.core.forking import around_fork
from retinue.core.record import RunRecord
from retinue.core.secrets import Redactor
from retinue.storage.postgres.blobs import PostgresBlobs
from retinue.storage.postgres.items import PostgresItems
from retinue.storage.postgres.link import Link, WatchedConnection, execute
from retinue.storage.postgres.shared_journal import SharedJournal
from retinue.storage.postgres.sharing import Sharing
from retinue.storage.rows import Execute, hold, lock_key
from retinue.storage.sql import SqlStore
from retinue.storage.store import RunBusy

T = TypeVar("T")


class PostgresStore(SqlStore):
    home: Path

    def __init__(self, url: str, folder: Path) -> None:
        """`folder` is where this machine keeps what does not lie in the database."""
        self.link = link = Link(url)
        self.place = f"in PostgreSQL at {link.name}"
        self.home = folder / f"postgres-{lock_key(f'{link.name}:{link.port}') % 10**8}"
        self._contents = folder / f"contents-{lock_key(link.name) % 10**8}"
        self.shared_items = PostgresItems(link, self.home)
        super().__init__()
        weakref.finalize(self, setattr, link, "in_use", False)
        around_fork(self, in_child=PostgresStore._start_afresh)

    def _start_afresh(self) -> None:
        """A forked child lets go of its parent's connections without closing them."""
        super()._start_afresh()
        self.blobs = PostgresBlobs(self._contents, self.link)
        self.sharing = Sharing(self.link)
        self._connection: WatchedConnection | None = None
        self._held: set[str] = set()

    def shared_journal(self, record: RunRecord, redactor: Redactor) -> SharedJournal:
        return SharedJournal(self, self.sharing, record, redactor)

    async def count_start(self, name: str, most: int, seconds: float) -> float:
        def count(execute: Execute) -> float:
            hold(execute, key := lock_key(f"/rate/{name}"))
            (now,) = execute("SELECT extract(epoch FROM clock_timestamp())::float8")
            execute("DELETE FROM starts WHERE rate = ? AND time <= ?", key, now - seconds)
            nth_last = "SELECT time FROM starts WHERE rate = ? ORDER BY time DESC OFFSET ? LIMIT 1"
            for time in execute(nth_last, key, most - 1):
                return float(time + seconds - now)
            execute("INSERT INTO starts VALUES (?, ?)", key, now)
            return 0

        return await self.transact(count)

    def _execute(self, statement: str, *values: object) -> list[Any]:
        return self._begin(lambda database: execute(database, statement, *values))

    def _transaction(self) -> AbstractContextManager[object]:
        begun = ExitStack()
        self._begin(lambda database: begun.enter_context(database.transaction()))
        return begun

    def _begin(self, work: Callable[[WatchedConnection], T]) -> T:
        """A connection that has ended while it was idle is replaced, since nothing is lost.

        Each statement that runs outside a transaction is safe to repeat.
        """
        database = self._database()
        was_idle = database.info.transaction_status == TransactionStatus.IDLE
        try:
            return work(database)
        except psycopg.Error:
            if not (was_idle and database.closed):
                raise
            return work(self._database())

    def _lock(self, run: str) -> Callable[[], object]:
        """Take the run's advisory lock, which the server lets go of when its connection ends."""
        key = lock_key(run)
        if run in self._held or self._execute("SELECT pg_try_advisory_lock(?)", key) != [True]:
            raise RunBusy(run)
        self._held.add(run)

        def unlock() -> None:
            self._held.discard(run)
            self._execute("SELECT pg_advisory_unlock(?)", key)

        return unlock

    def _compact(self) -> None:
        with self._database().patient():
            self._execute(
                "VACUUM runs, events, signals, queue, schedules, deliveries, uploads, contents"
            )

    def _remove_unused(self, digests: set[str], unless_put_after: float) -> int:
        with self._database().patient():
            return super()._remove_unused(digests, unless_put_after)

    def _explain(self, error: Exception) -> str:
        return self.link.explain(error)

    def _database(self) -> WatchedConnection:
        if self._connection is None or self._connection.closed:
            self._connection = self.link.connect()
            for run in self._held:  # the locks ended with the connection before
                execute(self._connection, "SELECT pg_try_advisory_lock(?)", lock_key(run))
        return self._connection
