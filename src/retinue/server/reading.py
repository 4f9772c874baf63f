"""Runs as their owner sees them: one, many, waited for, or followed event by event."""

import math
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from retinue.core.errors import InputError
from retinue.core.events import Event
from retinue.core.record import RunRecord
from retinue.core.run import Run, RunSummary
from retinue.core.views import as_run, as_summary
from retinue.engine.runs.inputs import checked_id
from retinue.server.errors import NotFound
from retinue.server.jobs import with_jobs
from retinue.storage.service.queue import Job
from retinue.storage.store import RunFilter

if TYPE_CHECKING:
    from retinue.server.service import Service

_QUIET_SECONDS = 15
_POLL_SECONDS = 1


@dataclass(frozen=True)
class Standing:
    run: Run
    jobs: list[Job]
    journal: list[Event]
    record: RunRecord | None
    """None until it starts."""


class Reading:
    def __init__(self, service: "Service") -> None:
        self._service = service

    async def standing(self, owner: str | None, id: str) -> Standing:
        runner = self._service.runner
        missing = NotFound(f"There is no run {id[:80]!r}.")
        try:
            checked_id(id, "run")
        except InputError:
            raise missing from None
        # A job leaves after its last event is written, so in this order no run is missed.
        jobs = await self._service.queue.of(id)
        if journal := await runner.store.load(id):
            record = RunRecord.of(journal)
            if record.started.owner == owner:
                run = with_jobs(as_run(record, runner.roster.settings.context), record, jobs)
                return Standing(run, jobs, journal, record)
        elif jobs and jobs[0].order and jobs[0].owner == owner:
            return Standing(runner.queued(jobs[0].order), jobs, [], None)
        raise missing

    async def wait(self, owner: str | None, id: str, seconds: float) -> Run:
        deadline, followers = time.monotonic() + seconds, self._service.followers
        with followers.follow(id, events=False) as follower:
            run = (await self.standing(owner, id)).run
            if run.status not in ("queued", "running") or not seconds:
                return run
            while (left := deadline - time.monotonic()) > 0 and not followers.dismissed:
                await follower.wait(min(left, self._pause(id)))
                if not await self._service.queue.busy(id):
                    break
        return (await self.standing(owner, id)).run

    async def events(self, id: str, after: int) -> AsyncGenerator[Event | None, None]:
        service = self._service
        with service.followers.follow(id, events=True) as follower:
            stale = True
            while True:
                if stale:
                    busy = await service.queue.busy(id)  # first, so that no last event is missed
                    for event in await service.store.load(id, after):
                        yield event
                        after = event.seq
                    if not busy or service.followers.dismissed:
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

    async def latest(
        self,
        owner: str | None,
        thread: str | None,
        status: str | None,
        before: float | None,
        last: int,
    ) -> list[RunSummary]:
        service = self._service
        thread = None if thread is None else checked_id(thread, "thread")
        waiting = await service.queue.waiting(owner, thread, before or math.inf, last)
        wanted = RunFilter(thread, status, before=before, last=last, owner=owner or "")
        found = {summary.id: summary for summary in await service.store.runs(wanted)}
        for job in waiting:
            with suppress(NotFound):
                now = await self.standing(owner, job.run)
                if now.record:
                    found[job.run] = as_summary(now.record).model_copy(
                        update={"status": now.run.status}
                    )
                else:
                    about = now.run.model_dump(include={"id", "thread", "status", "request"})
                    found[job.run] = RunSummary(**about, owner=owner, started=job.due)
        listed = (run for run in found.values() if status in (None, run.status))
        return sorted(listed, key=lambda run: run.started)[-last:]

    def _pause(self, id: str) -> float:
        """What another process does is seen only by looking."""
        return _QUIET_SECONDS if id in self._service.dispatcher.working else _POLL_SECONDS
