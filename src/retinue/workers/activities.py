"""What Temporal asks of a worker. Both activities read the journal, so either can be repeated."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from retinue.cluster.due import needs_a_worker, news_of, service_of
from retinue.cluster.workflows import News, RunAttempt
from retinue.core.errors import StoreError
from retinue.core.events import TaskTaken
from retinue.core.names import name_key
from retinue.core.run import TaskStatus
from retinue.core.task_record import TaskRecord
from retinue.engine.agent_graph import advance
from retinue.engine.runtime.budget import StepAside
from retinue.engine.runtime.due import awaited_subtasks, is_due, skip_reason
from retinue.engine.runtime.session import Session
from retinue.storage.postgres.errors import Superseded
from retinue.storage.postgres.shared_journal import SharedJournal
from retinue.tracing.exports import langsmith_settings
from retinue.workers.sessions import CannotServe, Sessions

logger = logging.getLogger("retinue")

_MOST_CUT_SHORT = 3


class Activities:
    def __init__(
        self, sessions: Sessions, services: Collection[str], cluster: str, worker: str
    ) -> None:
        self._sessions, self._services = sessions, set(map(name_key, services))
        self._cluster, self._worker = cluster, worker
        self._at_work: dict[tuple[RunAttempt, str], asyncio.Task[News]] = {}

    @activity.defn
    async def advance(self, job: RunAttempt, id: str) -> News:
        """Take the task to its next suspension, and say what that made due.

        The work outlives an activity that Temporal has given up on, and the next one joins it.
        """
        async with _attempt(job):
            work = self._at_work.get((job, id)) or self._begin(job, id)
            try:
                return await asyncio.shield(work)
            except asyncio.CancelledError:
                if (why := activity.cancellation_details()) and (
                    why.cancel_requested or why.worker_shutdown
                ):
                    work.cancel()
                    await asyncio.wait([work])
                raise

    async def close(self) -> None:
        """Stop the work that no activity waits for any more."""
        for work in (left := [*self._at_work.values()]):
            work.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    def _begin(self, job: RunAttempt, id: str) -> asyncio.Task[News]:
        def ended(work: asyncio.Task[News]) -> None:
            del self._at_work[job, id]
            if not work.cancelled():
                work.exception()  # the task is still due, so the next attempt meets that too

        work = self._at_work[job, id] = asyncio.create_task(self._see_through(job, id))
        work.add_done_callback(ended)
        return work

    async def _see_through(self, job: RunAttempt, id: str) -> News:
        while True:
            # Taken anew each time, since a worker that has stalled may have lost it to another.
            async with self._sessions.sole_hold(job, id):
                try:
                    async with self._sessions.of(job) as session:
                        return await self._advance(session, id) if session else News()
                except Superseded as lost:
                    # A fresh fold shows whether this task is still this worker's to work on.
                    logger.debug("%s", lost, extra={"run": job.run})
                except CannotServe as error:
                    await self._sessions.fail_unread(job, id, f"the worker {self._worker} {error}")
                    return News()

    @activity.defn
    async def survey(self, job: RunAttempt, started: list[str]) -> News:
        """What is due, bar these tasks."""
        try:
            return await self._survey(job, started)
        except CannotServe:  # the supervisor says again what is due, and each task then fails
            return News()

    async def _survey(self, job: RunAttempt, started: list[str]) -> News:
        async with _attempt(job), self._sessions.of(job) as session:
            if session is None:
                return News()
            await _shared(session).catch_up()
            tasks, known = session.record.tasks, set(started)
            return news_of(
                session.view, self._cluster, (tasks[id] for id in tasks if id not in known)
            )

    async def _advance(self, session: Session, id: str) -> News:
        journal = _shared(session)
        with journal.following():
            async with journal.exclusive():
                task = session.record.tasks[id]
                if takes := needs_a_worker(session.record, task) and self._serves(session, task):
                    session.journal.add(TaskTaken(worker=self._worker), task)
                    journal.holding.add(id)
                    session.resources.note_restart(task)
            if takes:
                try:
                    await _until_superseded(journal, self._work(session, task))
                finally:
                    journal.holding.discard(id)
        freed = [task, *task.dependents, *filter(None, [task.parent])]
        return news_of(
            session.view, self._cluster, [*freed, *awaited_subtasks(session.record, task)]
        )

    async def _work(self, session: Session, task: TaskRecord) -> None:
        def keeps() -> bool:
            may_start = is_due(session.record, task) and self._serves(session, task)
            return may_start and not activity.is_worker_shutdown()

        try:
            if reason := skip_reason(task):
                await _end(session, task, "skipped", reason)
            elif task.cut_short >= _MOST_CUT_SHORT and is_due(session.record, task):
                await _end(session, task, "failed", _keeps_losing_workers(task))
            with langsmith_settings(
                session.view.roster.settings.tracing, session.journal.redactor.text
            ):
                await advance(session, task, keeps)
        except StepAside:
            pass  # it is still due, so it joins the back of its queue
        except StoreError:
            raise
        except Exception as error:  # a fault in code, which another attempt would only meet again
            logger.exception("Task %s failed.", task.id)
            await _end(session, task, "failed", f"{type(error).__name__}: {error}")
        finally:
            session.step(task).release()
        await session.journal.commit()

    def _serves(self, session: Session, task: TaskRecord) -> bool:
        return name_key(service_of(session.view, task)) in self._services


async def _end(session: Session, task: TaskRecord, status: TaskStatus, error: str) -> None:
    async with session.journal.exclusive():
        session.step(task).finish(status, error=error)


def _keeps_losing_workers(task: TaskRecord) -> str:
    tools = ", ".join(call.name for call in task.pending_calls if call.started)
    return (
        f"it lost its worker {task.cut_short} times in a row, while calling {tools or 'its model'}."
        " That may be crashing the worker, or blocking it for over 10 s"
    )


async def _until_superseded(journal: SharedJournal, work: Coroutine[Any, Any, None]) -> None:
    """A cancel or a takeover stops the calls in flight, and does not wait for them to end."""
    working = asyncio.create_task(work)
    try:
        either: list[asyncio.Future[Any]] = [working, journal.failed]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        await asyncio.wait([working])
    if journal.failure and working.cancelled():
        raise journal.failure
    working.result()


@asynccontextmanager
async def _attempt(job: RunAttempt) -> AsyncIterator[None]:
    """Sends heartbeats, and keeps the routine ways in which an attempt fails out of the log."""

    async def beat() -> None:
        while True:
            await asyncio.sleep(job.heartbeat)
            activity.heartbeat()

    beating = asyncio.create_task(beat())
    try:
        yield
    except StoreError as error:
        if not isinstance(error, Superseded):
            logger.warning("%s", error)
        raise _try_again(str(error)) from None
    except asyncio.CancelledError:
        if (details := activity.cancellation_details()) and details.cancel_requested:
            raise
        raise _try_again("it timed out, or its worker is stopping") from None
    finally:
        beating.cancel()


def _try_again(why: str) -> ApplicationError:
    return ApplicationError(why, category=ApplicationErrorCategory.BENIGN)


def _shared(session: Session) -> SharedJournal:
    assert isinstance(session.journal, SharedJournal)
    return session.journal
