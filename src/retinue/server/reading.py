"""Runs as their owner sees them: one, many, waited for, or followed event by event."""

import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from retinue.core.errors import InputError
from retinue.core.events import Event
from retinue.core.record import RunRecord
from retinue.core.run import Run, RunSummary
from retinue.core.threads import in_thread, iterate
from retinue.core.views import as_summary
from retinue.engine.inputs import checked_id
from retinue.server.backend import Backend
from retinue.server.dispatcher import Dispatcher
from retinue.server.errors import NotFound
from retinue.server.jobs import for_approver, with_jobs
from retinue.storage.service.queue import Job
from retinue.storage.store import RunFilter, Unreadable
from retinue.storage.stored_runs import load_journals
from retinue.tracing.stats import Stats
from retinue.tracing.timeline import Timeline

_QUIET_SECONDS = 15
_POLL_SECONDS = 1


@dataclass(frozen=True)
class Standing:
    run: Run
    jobs: list[Job]
    journal: list[Event]
    record: RunRecord | None
    """None until it starts, and for an approver."""
    owner: str | None

    @property
    def has_approvals(self) -> bool:
        """Whether it has ever asked for one."""
        asked = self.record.questions.values() if self.record else ()
        return any(each.question.kind == "approval" for each in asked)


class Reading:
    def __init__(self, backend: Backend, dispatcher: Dispatcher) -> None:
        self._backend, self._dispatcher = backend, dispatcher

    async def standing(self, owner: str | None, id: str) -> Standing:
        """One of the owner's own runs."""
        if (now := await self.anyones(id)).owner != owner:
            raise no_such_run(id)
        return now

    async def shown_to(self, caller: str | None, id: str) -> Standing:
        """One of the caller's own runs, or the approvals of a run that the caller approves for."""
        if (now := await self.anyones(id)).owner == caller:
            return now
        if now.has_approvals and self._backend.approvers.may_approve(caller, now.owner):
            return Standing(for_approver(now.run), [], [], None, now.owner)
        raise no_such_run(id)

    async def anyones(self, id: str) -> Standing:
        runner = self._backend.runner
        try:
            checked_id(id, "run")
        except InputError:
            raise no_such_run(id) from None
        # A job leaves after its last event is written, so in this order no run is missed.
        jobs = await self._backend.queue.of(id)
        if journal := await runner.store.load(id):
            record = RunRecord.of(journal)
            run = with_jobs(runner.view(record), record, jobs)
            return Standing(run, jobs, journal, record, record.started.owner)
        if jobs and jobs[0].order:
            return Standing(runner.queued(jobs[0].order), jobs, [], None, jobs[0].owner)
        raise no_such_run(id)

    async def wait(self, owner: str | None, id: str, seconds: float) -> Run:
        deadline, followers = time.monotonic() + seconds, self._backend.followers
        with followers.follow(id, events=False) as follower:
            run = (await self.shown_to(owner, id)).run
            if run.status not in ("queued", "running") or not seconds:
                return run
            while (left := deadline - time.monotonic()) > 0 and not followers.dismissed:
                await follower.wait(min(left, self._pause(id)))
                if not await self._backend.queue.busy(id):
                    break
        return (await self.shown_to(owner, id)).run

    async def events(self, id: str, after: int) -> AsyncGenerator[Event | None, None]:
        backend = self._backend
        with backend.followers.follow(id, events=True) as follower:
            stale = True
            while True:
                if stale:
                    busy = await backend.queue.busy(id)  # first, so that no last event is missed
                    for event in await backend.store.load(id, after):
                        yield event
                        after = event.seq
                    if not busy or backend.followers.dismissed:
                        return
                    follower.skip_to(after)
                heard, stale = await follower.wait(self._pause(id))
                if not heard:
                    yield None
                for event in heard:
                    if event.seq > after + 1:
                        stale = True
                        break
                    if event.seq in (0, after + 1):
                        yield event
                        after = event.seq or after

    async def latest(self, owner: str | None, wanted: RunFilter) -> list[RunSummary]:
        """The owner's own runs, and others' that wait for an approval which it may give."""
        backend, wanted = self._backend, _checked(wanted, owner)
        waiting = await backend.queue.waiting(wanted)
        found = {summary.id: summary for summary in await backend.store.runs(wanted)}
        for job in waiting:
            with suppress(NotFound, Unreadable):
                now = await self.standing(owner, job.run)
                if now.record:
                    found[job.run] = as_summary(now.record).model_copy(
                        update={"status": now.run.status}
                    )
                else:
                    found[job.run] = _summary(now, job.due)
        for other, status in product(
            backend.approvers.others_of(owner), ("running", "needs_input")
        ):
            for summary in await backend.store.runs(
                replace(wanted, owner=other, status=status, last=None)
            ):
                with suppress(NotFound, Unreadable):
                    if (now := await self.shown_to(owner, summary.id)).run.questions:
                        found[summary.id] = _summary(now, summary.started)
        listed = (run for run in found.values() if wanted.status in (None, run.status))
        return sorted(listed, key=lambda run: run.started)[-(wanted.last or 0) :]

    async def stats(self, owner: str | None, wanted: RunFilter) -> Stats:
        journals = iterate(load_journals(self._backend.store, _checked(wanted, owner)))
        return await in_thread(Stats, map(Timeline, journals))

    def _pause(self, id: str) -> float:
        """What another process does is seen only by looking."""
        return _QUIET_SECONDS if id in self._dispatcher.working else _POLL_SECONDS


def no_such_run(id: str) -> NotFound:
    return NotFound(f"There is no run {id[:80]!r}.")


def _checked(wanted: RunFilter, owner: str | None) -> RunFilter:
    thread = None if wanted.thread is None else checked_id(wanted.thread, "thread")
    user = wanted.user and checked_id(wanted.user, "user")
    return replace(wanted, thread=thread, user=user, owner=owner or "")


def _summary(now: Standing, started: float) -> RunSummary:
    about = now.run.model_dump(include={"id", "thread", "user", "status", "request"})
    return RunSummary(**about, owner=now.owner, started=started)
