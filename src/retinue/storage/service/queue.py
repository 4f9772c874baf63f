"""The work that servers have accepted. A job stays here from its 202 until its run rests."""

import math
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from retinue.core.errors import RetinueError
from retinue.core.events import Event
from retinue.core.files import File
from retinue.core.guards import GuardStop
from retinue.core.identity import Identity
from retinue.core.order import Order
from retinue.storage.rows import Execute, hold, hold_thread, read_events, write_key
from retinue.storage.service.allowances import (
    AT_THEIR_CAP,
    NOTHING,
    UNLIMITED,
    OwnerAllowance,
    Spent,
)
from retinue.storage.service.deliveries import Delivery, add_deliveries
from retinue.storage.sql import SqlStore
from retinue.storage.store import RunFilter, readable

_TAKE = f"""
UPDATE queue SET taken = ? WHERE taken IS NULL AND id IN (
    SELECT id FROM queue AS job WHERE taken IS NULL AND due <= ? AND NOT EXISTS (
        SELECT 1 FROM queue AS other WHERE other.owner = job.owner AND other.thread = job.thread
        AND (other.taken IS NOT NULL OR (other.due, other.number) < (job.due, job.number))
    ) AND owner NOT IN ({AT_THEIR_CAP}) {{only}} ORDER BY priority DESC, due, number LIMIT ?
) RETURNING job
"""
_OF_A_RUN = "SELECT job FROM queue WHERE run = ? ORDER BY number"
_BUSY = """
SELECT 1 FROM queue WHERE run = ? UNION SELECT 1 FROM runs WHERE id = ? AND status = 'running'
"""
_SET_ASIDE = "UPDATE queue SET taken = NULL, due = 1e18 WHERE job = ?"
_GONE = """
NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = receipts.run)
AND NOT EXISTS (SELECT 1 FROM queue WHERE queue.run = receipts.run)
"""


class Job(BaseModel):
    """A reason to advance a run: its order, answers to its questions, or a wish to resume it."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    run: str
    owner: str | None
    user: str | None
    thread: str
    priority: int = 0
    due: float = Field(default_factory=time.time)
    tokens: bool = False
    order: Order | None = None
    answers: dict[str, Any] = {}
    stops: dict[str, GuardStop] = {}
    """The reason for each answer that a guard did not pass."""
    by: str | None = None
    """The name of the token that gave the answers."""
    request_id: str | None = None
    """Set if the answers came as the thread's next request, with its `files` and `context`."""
    files: list[File] = []
    context: dict[str, Any] = {}
    resume_at: int | None = None
    """The length of the journal that was to be resumed."""
    limits: dict[str, Any] = {}

    @classmethod
    def to_start(cls, order: Order, **settings: Any) -> "Job":
        whose = order.model_dump(include={"owner", "user", "thread"})
        return cls(run=order.id, order=order, **whose, **settings)


Check = Callable[[list[Job], Callable[[int], list[Event]]], None]
"""Given a run's jobs, and what reads its events past the first so many, it raises to refuse."""


class Receipt(BaseModel):
    """The record that a request with an idempotency key was accepted, and a digest of its body."""

    key: str
    digest: str


class RunProgress(NamedTuple):
    is_busy: bool
    """Whether the run has a job, or is at work without one, as under `retinue run`."""
    length: int
    """How many of the run's events are stored."""


class QueueFull(RetinueError):
    pass


class Queue:
    def __init__(self, store: SqlStore, allowance: OwnerAllowance = UNLIMITED) -> None:
        self._store, self._allowance = store, allowance

    async def add(
        self,
        job: Job,
        most: int | None,
        receipt: Receipt | None,
        still_valid: Check | None,
        unsaved: Spent = NOTHING,
    ) -> Receipt | None:
        """Add the job, unless its receipt's key has one already. Returns that earlier receipt.

        `still_valid` is asked while no other server can add a job to the run, so the store decides
        which of two requests came first. Unless `most` is None, the job must also fit in its
        owner's queue and allowance. `unsaved` is what the owner has spent beyond what is stored.
        """

        def add(execute: Execute) -> Receipt | None:
            hold(execute, write_key(job.run))
            if receipt:
                if earlier := _receipt(execute, receipt.key):
                    return earlier
                insert = "INSERT INTO receipts VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
                if not execute(insert, receipt.key, job.run, receipt.digest):
                    return _receipt(execute, receipt.key)  # another server was quicker
            if still_valid:
                # A job leaves after its last event is written, so in this order none is missed.
                jobs = readable(Job, execute(_OF_A_RUN, job.run))
                still_valid(jobs, lambda after: read_events(execute, job.run, after))
            waiting = "SELECT count(*) FROM queue WHERE owner = ? AND taken IS NULL"
            if most is not None and execute(waiting, job.owner or "")[0] >= most:
                raise QueueFull
            add_job(execute, job)
            if most is not None:
                self._allowance.admit(execute, job.owner, unsaved)
            return None

        return await self._store.transact(add)

    async def receipt(self, key: str) -> Receipt | None:
        return await self._store.transact(lambda execute: _receipt(execute, key))

    async def put_receipt(self, receipt: Receipt, run: str) -> None:
        """Keep a receipt for as long as its run is kept, in place of any other with its key."""
        put = (
            "INSERT INTO receipts VALUES (?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET run = excluded.run, digest = excluded.digest"
        )
        await self._store.query(put, receipt.key, run, receipt.digest)

    async def run_for(self, key: str) -> str | None:
        """The run that took the request with this receipt."""
        query = "SELECT run FROM receipts WHERE id = ?"
        return next(iter(await self._store.transact(lambda execute: execute(query, key))), None)

    async def of(self, run: str) -> list[Job]:
        return await self._jobs(_OF_A_RUN, run)

    async def progress(self, run: str) -> RunProgress:
        def progress(execute: Execute) -> RunProgress:
            is_busy = bool(execute(_BUSY, run, run))  # first, so that no last event is missed
            (length,) = execute("SELECT max(seq) FROM events WHERE run = ?", run)
            return RunProgress(is_busy, length or 0)

        return await self._store.transact(progress)

    async def try_writing(self) -> None:
        """Commit a change that leaves nothing behind, or raise `StoreError`."""

        def write(execute: Execute) -> None:
            execute("INSERT INTO receipts VALUES (?, '', '')", id := uuid.uuid4().hex)
            execute("DELETE FROM receipts WHERE id = ?", id)

        await self._store.transact(write)

    async def waiting(self, wanted: RunFilter) -> list[Job]:
        """The latest jobs whose work has not begun."""
        query = (
            "SELECT job FROM queue WHERE owner = ? AND thread = coalesce(?, thread) AND due < ? "
            "AND user_id = coalesce(?, user_id) "
            "AND (taken IS NULL OR NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = queue.run)) "
            "ORDER BY due DESC LIMIT ?"
        )
        before = wanted.before or math.inf
        return await self._jobs(
            query, wanted.owner, wanted.thread, before, wanted.user, wanted.last
        )

    async def take(self, server: str, most: int, threads: Sequence[str] = ()) -> list[Job]:
        """The most urgent jobs that are due and whose turn it is; with `threads`, only on those.

        Such threads have no owner.
        """
        only = f"AND owner = '' AND thread IN ({', '.join('?' * len(threads))})" if threads else ""
        query, caps = _TAKE.format(only=only), self._allowance.caps_today()

        def take(execute: Execute) -> list[Job]:
            taken = []
            for stored in execute(query, server, time.time(), *caps, *threads, most):
                taken += (job := readable(Job, [stored]))
                if not job:  # so that it does not hold up its thread
                    execute(_SET_ASIDE, stored)
            return taken

        return sorted(await self._store.transact(take), key=lambda job: (-job.priority, job.due))

    async def finish(self, job: Job, news: Sequence[Delivery]) -> None:
        """Remove the job. If it was its run's last, the news goes out with the same commit."""

        def finish(execute: Execute) -> None:
            if execute("DELETE FROM queue WHERE id = ? RETURNING 1", job.id):
                _announce(execute, job.run, news)

        await self._store.transact(finish)

    async def withdraw(self, jobs: Sequence[Job], news: Sequence[Delivery]) -> bool:
        """Remove those of these jobs that no server has taken. Returns whether none is left."""

        def withdraw(execute: Execute) -> bool:
            for job in jobs:
                if execute("DELETE FROM queue WHERE id = ? AND taken IS NULL RETURNING 1", job.id):
                    _announce(execute, job.run, news)
            return not any(execute("SELECT 1 FROM queue WHERE id = ?", job.id) for job in jobs)

        return await self._store.transact(withdraw)

    async def servers(self) -> list[str]:
        """List the servers that have taken a job or a delivery."""
        query = (
            "SELECT taken FROM queue WHERE taken IS NOT NULL "
            "UNION SELECT taken FROM deliveries WHERE taken IS NOT NULL"
        )
        return await self._store.query(query)

    async def release(self, server: str) -> None:
        """Give back all that a server took."""

        def release(execute: Execute) -> None:
            for table in ("queue", "deliveries"):
                execute(f"UPDATE {table} SET taken = NULL WHERE taken = ?", server)

        await self._store.transact(release)

    async def backlog(self) -> tuple[int, int]:
        """How many jobs wait, and how many deliveries."""
        counts = ("queue WHERE taken IS NULL", "deliveries")
        jobs, deliveries = await self._store.transact(
            lambda execute: [execute(f"SELECT count(*) FROM {rows}")[0] for rows in counts]
        )
        return jobs, deliveries

    async def drop_receipts_of_deleted_runs(self) -> None:
        await self._store.query(f"DELETE FROM receipts WHERE {_GONE}")

    async def _jobs(self, query: str, *values: object) -> list[Job]:
        stored = await self._store.query(query, *values)
        return readable(Job, stored)


def add_job(execute: Execute, job: Job) -> None:
    hold_thread(execute, Identity(job.owner, job.user), job.thread)
    execute(
        "INSERT INTO queue (id, run, owner, user_id, thread, priority, due, job) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(job.id, job.run, job.owner or "", job.user or "", job.thread, job.priority, job.due),
        job.model_dump_json(),
    )


def _receipt(execute: Execute, key: str) -> Receipt | None:
    execute(f"DELETE FROM receipts WHERE id = ? AND {_GONE}", key)
    found = execute("SELECT digest FROM receipts WHERE id = ?", key)
    return Receipt(key=key, digest=found[0]) if found else None


def _announce(execute: Execute, run: str, news: Sequence[Delivery]) -> None:
    if news and not execute("SELECT 1 FROM queue WHERE run = ? LIMIT 1", run):
        add_deliveries(execute, news)
