"""The runs that a worker has a hand in. Its tasks of one run share one fold of the journal."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace

from retinue.cluster.cards import CHARTER_VERSION, Charter, joined
from retinue.cluster.workflows import ATTEMPT_VERSION, RunAttempt
from retinue.core.errors import ConfigError, StoreError
from retinue.core.events import TaskChanged
from retinue.core.names import name_key, new_id
from retinue.core.threads import in_thread
from retinue.engine.runtime.session import Session
from retinue.engine.wiring.roster import Roster
from retinue.storage.journal import Listener
from retinue.storage.postgres.store import PostgresStore
from retinue.storage.store import POLL_SECONDS, RunBusy, Unreadable
from retinue.storage.stored_runs import find_record, runs_before
from retinue.tracing.logs import log_event

logger = logging.getLogger("retinue")

_IDLE_SECONDS = 20
_BUDGET_PATIENCE_SECONDS = 3
_ROSTERS_KEPT = 8


class CannotServe(Exception):
    """Another attempt would meet the same. The message follows the words "the worker"."""


@dataclass
class _Kept:
    opening: asyncio.Task[Session | None]
    users: int = 0
    last_used: float = 0

    @property
    def is_spoilt(self) -> bool:
        """A fold with events that were refused no longer matches the store."""
        if not self.opening.done():
            return False
        session = None if self.opening.exception() else self.opening.result()
        return session is None or session.journal.failure is not None


class Sessions:
    def __init__(
        self,
        roster: Roster,
        store: PostgresStore,
        services: Collection[str],
        on_event: Listener | None,
    ) -> None:
        self._roster, self._store, self._services = roster, store, services
        self._listeners = [log_event, *filter(None, [on_event])]
        self._kept: dict[RunAttempt, _Kept] = {}
        self._rosters: dict[str, Roster] = {}

    @asynccontextmanager
    async def of(self, job: RunAttempt) -> AsyncIterator[Session | None]:
        """None if that attempt at the run is over."""
        if job not in self._kept or self._kept[job].is_spoilt:
            self._kept[job] = _Kept(asyncio.create_task(self._open(job)))
        kept = self._kept[job]
        kept.users += 1
        try:
            yield await asyncio.shield(kept.opening)
        finally:
            kept.users, kept.last_used = kept.users - 1, time.monotonic()

    @asynccontextmanager
    async def sole_hold(self, job: RunAttempt, task: str) -> AsyncIterator[None]:
        """Wait until no other worker has the task. PostgreSQL, not Temporal, knows who is alive."""
        async with AsyncExitStack() as held:
            while True:
                with suppress(RunBusy):
                    await held.enter_async_context(self._store.claim(f"task {job.run} {task}"))
                    break
                await asyncio.sleep(POLL_SECONDS)
            yield

    async def fail_unread(self, job: RunAttempt, task: str, why: str) -> None:
        """Have the run's own process fail the task, since this one cannot use the journal."""
        logger.error("Task %s failed: %s", task, why, extra={"run": job.run})
        failed = TaskChanged(task=task, status="failed", error=why, request_id=new_id())
        await self._store.post_signal(job.run, job.sitting, self._roster.redactor().scrub(failed))

    def forget_idle(self) -> None:
        since = time.monotonic() - _IDLE_SECONDS
        self._kept = {j: k for j, k in self._kept.items() if k.users or k.last_used > since}

    async def _open(self, job: RunAttempt) -> Session | None:
        try:
            return await self._session_of(job)
        except Exception as error:
            if isinstance(error, StoreError) and not isinstance(error, Unreadable):
                raise
            raise CannotServe(f"cannot work on this run: {error}") from error

    async def _session_of(self, job: RunAttempt) -> Session | None:
        if job.version > ATTEMPT_VERSION:
            raise Unreadable("A newer Retinue started it. Upgrade the worker.")
        record = await find_record(self._store, job.run)
        if (
            not record
            or record.status != "running"
            or (record.started.time, record.attempt) != (job.began, job.sitting)
        ):
            return None
        roster = await self._roster_under(job.charter)
        journal = self._store.shared_journal(record, roster.redactor())
        journal.relays, journal.listeners = False, self._listeners
        session = Session(
            roster, journal, self._store.blobs, await runs_before(self._store, record)
        )
        session.journal.streams_tokens, session.budget.patience = (
            job.tokens,
            _BUDGET_PATIENCE_SECONDS,
        )
        return session

    async def _roster_under(self, digest: str) -> Roster:
        def build() -> Roster:
            charter = Charter.model_validate_json(self._store.blobs.path(digest).read_bytes())
            if charter.version > CHARTER_VERSION:
                raise Unreadable("A newer Retinue started it. Upgrade the worker.")
            guards = self._roster.settings.guards
            if charter.is_guarded and not guards.answer:
                guards = replace(guards, answer=[_lacking_on_this_worker])
            roster = joined(self._roster, charter.agents, limits=charter.limits, guards=guards)
            roster.served_here = {roster.by_key.get(name_key(name)) for name in self._services}
            roster.topics_elsewhere, roster.supervisor_key = charter.topics, charter.supervisor
            return roster

        roster = self._rosters.pop(digest, None) or await in_thread(build)
        self._rosters = dict([*self._rosters.items(), (digest, roster)][-_ROSTERS_KEPT:])
        return roster


def _lacking_on_this_worker(_: str) -> None:
    raise ConfigError("The run's team has answer guards. Give this worker's team the same.")
