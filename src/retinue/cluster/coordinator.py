"""Seeing one attempt at a run through, from the process that started it.

It takes the supervisor's steps, tells the run's workflow what else is due, and follows the journal.
If it dies, the workers carry on with all but the supervisor's steps.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from temporalio.service import RPCError

from retinue.cluster.due import (
    ANY_WORKER,
    is_supervised,
    needs_a_worker,
    news_of,
    queue_of,
)
from retinue.cluster.membership import Membership
from retinue.cluster.vacancies import Vacancies
from retinue.cluster.workflows import BATCH, DECISION_TIMEOUT, RunAttempt, RunWorkflow
from retinue.core.errors import ConfigError, StoreError
from retinue.core.events import TaskTaken
from retinue.core.record import RunRecord
from retinue.engine.agent_graph import advance
from retinue.engine.runtime.due import is_due
from retinue.engine.runtime.session import Session
from retinue.storage.postgres.shared_journal import SharedJournal

logger = logging.getLogger("retinue")

_LOOK_EVERY_SECONDS = 1
# Temporal may have lost the workflow, or someone ended it. Saying again what is due does no harm.
_REMIND_AFTER_SECONDS = 15
_CALL_TIMEOUT = timedelta(seconds=3)


class Coordinator:
    def __init__(self, session: Session, membership: Membership, charter: str) -> None:
        assert isinstance(session.journal, SharedJournal)
        self._session, self._membership, self._journal = session, membership, session.journal
        record, slots = session.record, session.view.max_agents
        self._job = RunAttempt(
            record.id,
            record.started.time,
            record.attempt,
            charter,
            slots,
            session.journal.streams_tokens,
            session.view.orchestration.heartbeat or 1,
        )
        self._has_news = True
        self._signals = len(record.requests)
        self._witness = record.root
        self._vacancies = Vacancies(session, membership.registry)
        self._withdrawn: list[str] = []
        self._unheard_since: float | None = None
        self._last_look = self._last_progress = session.scheduler.loop.time()
        self._length = record.length

    async def see_through(self) -> None:
        with self._journal.following():
            while not self._session.record.root.ended:
                if self._supervisor_can_work():
                    await self._supervise()
                elif self._workers_have_work():
                    await self._wait_for_workers()
                else:
                    return

    async def end_workflow(self) -> None:
        """End the run's workflow, if it still has tasks that no worker should go on with."""
        if self._withdrawn or self._workers_have_work():
            await close_workflow(self._membership, self._session.record)

    def _supervisor_can_work(self) -> bool:
        session, root = self._session, self._session.record.root
        if not (is_supervised(root) and is_due(session.record, root)):
            return False
        beside_it = session.record.tasks.values() if root.unreported else ()
        return (
            sum(needs_a_worker(session.record, task) for task in beside_it) < self._job.max_agents
        )

    async def _supervise(self) -> None:
        root = self._session.record.root
        async with self._journal.exclusive():
            self._session.journal.add(TaskTaken(worker=self._membership.name), root)
        times_taken = root.times_taken
        await advance(self._session, root, lambda: True)
        async with self._journal.exclusive():  # once it is handed off, a worker may have it already
            if root.times_taken == times_taken:
                self._session.step(root).release()
            else:
                self._session.scheduler.release(root)
        self._has_news = True

    def _workers_have_work(self) -> bool:
        """The last task found with work is asked first, so that a wide run is seldom searched."""
        if needs_a_worker(self._session.record, self._witness):
            return True
        for task in reversed(self._session.record.tasks.values()):
            if needs_a_worker(self._session.record, task):
                self._witness = task
                return True
        return False

    async def _wait_for_workers(self) -> None:
        session, record = self._session, self._session.record
        if session.scheduler.loop.time() >= self._last_look + _LOOK_EVERY_SECONDS:
            return await self._look_around()
        if self._unheard_since is None and (self._has_news or self._signals < len(record.requests)):
            return await self._tell_workflow()
        self._signals = len(record.requests)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._last_look + _LOOK_EVERY_SECONDS):
                await self._journal.changed()
        return None

    async def _look_around(self) -> None:
        session, now = self._session, self._session.scheduler.loop.time()
        if session.scheduler.is_past_deadline():
            session.scheduler.halt_for_deadline()
        with suppress(StoreError):  # if it lasts, the journal reports it
            changed = await self._vacancies.review()
            self._withdrawn += [task.id for task in changed]
            self._has_news |= bool(changed)
        if self._length != session.record.length:
            self._length, self._last_progress = session.record.length, now
        if self._unheard_since is not None or now > self._last_progress + _REMIND_AFTER_SECONDS:
            self._last_progress = now
            await self._tell_workflow()
        self._last_look = session.scheduler.loop.time()

    async def _tell_workflow(self) -> None:
        session, cluster = self._session, await self._membership.registry.id()
        self._has_news, self._signals = False, len(session.record.requests)
        news = news_of(session.view, cluster, session.record.tasks.values())
        withdrawn = self._withdrawn[: 10 * BATCH]
        await self._journal.commit()
        try:
            await (await self._membership.temporal()).start_workflow(
                RunWorkflow.run,
                args=[self._job, False],
                id=await _workflow_id(self._membership, session.record),
                task_queue=queue_of(cluster, ANY_WORKER),
                task_timeout=DECISION_TIMEOUT,
                start_signal="hear",
                start_signal_args=[replace(news, withdrawn=withdrawn)],
                rpc_timeout=_CALL_TIMEOUT,
            )
        except RPCError as error:
            if self._unheard_since is None:
                logger.warning("Temporal does not answer: %s", error, extra={"run": self._job.run})
                self._unheard_since = session.scheduler.loop.time()
            patience = session.view.orchestration.worker_wait
            if (
                patience is not None
                and session.scheduler.loop.time() - self._unheard_since >= patience
            ):
                raise StoreError(
                    f"Temporal does not answer: {error}. Once it does, the run can be resumed."
                ) from None
        else:
            del self._withdrawn[: len(withdrawn)]
            self._unheard_since, self._has_news = None, bool(self._withdrawn)


async def close_workflow(membership: Membership, record: RunRecord) -> None:
    """The journal is what stops the workers. This ends the workflow, which takes none of them."""
    with suppress(RPCError, ConfigError):  # it has ended already, or Temporal is away
        handle = (await membership.temporal()).get_workflow_handle(
            await _workflow_id(membership, record)
        )
        await handle.terminate(reason="The run has come to rest.", rpc_timeout=_CALL_TIMEOUT)


async def _workflow_id(membership: Membership, record: RunRecord) -> str:
    cluster = await membership.registry.id()
    return f"retinue-{cluster}/{record.id}/{record.started.time:.3f}-{record.attempt}"
