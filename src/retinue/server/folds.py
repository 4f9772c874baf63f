"""One fold of a run's journal for all who ask where it stands, brought up to date as they ask."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import cached_property

from retinue.core.collector import rare_collections
from retinue.core.events import Event, RunEnded, RunStarted
from retinue.core.record import RunRecord
from retinue.core.run import Run
from retinue.core.threads import in_thread
from retinue.engine.runs.runner import Runner
from retinue.server.jobs import with_jobs
from retinue.storage.service.queue import Job, Queue
from retinue.tracing.timeline import Timeline

PAGE_EVENTS = 500
"""Few enough that reading and folding them holds up neither the store nor the event loop."""
MOST_KEPT = 8
KEPT_SECONDS = 60


@dataclass(frozen=True)
class Standing:
    run: Run
    jobs: list[Job]
    record: RunRecord | None
    """None until it starts, and for an approver. A shared one moves on whenever you await."""
    owner: str | None
    length: int = 0
    """How many events `run` accounts for."""
    first_end: int | None = None
    """The number of the event with which it first ended, other than to ask something."""
    timeline: Timeline | None = None

    @property
    def has_approvals(self) -> bool:
        """Whether it has ever asked for one."""
        asked = self.record.questions.values() if self.record else ()
        return any(each.question.kind == "approval" for each in asked)

    @cached_property
    def as_json(self) -> bytes:
        return self.run.model_dump_json().encode()


class RunFold:
    def __init__(self, id: str, queue: Queue, up_to: int | None = None) -> None:
        """With `up_to`, it shows the run as it stood after that event."""
        self._id, self._queue, self._up_to = id, queue, up_to
        self._looking, self._looked_at = asyncio.Lock(), 0.0
        self._is_timed = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._record: RunRecord | None = None
        self._timeline: Timeline | None = None
        self._last_time = 0.0
        self._first_end: int | None = None
        self._standing: Standing | None = None

    @property
    def length(self) -> int:
        return self._record.length if self._record else 0

    async def standing(self, runner: Runner) -> Standing | None:
        """As of this call or later, so callers who come together share one look at the store."""
        asked_at = time.perf_counter()
        async with self._looking:
            if self._looked_at <= asked_at:
                await self._look(runner)
            return self._standing

    @asynccontextmanager
    async def held_still(self, runner: Runner) -> AsyncIterator[Standing | None]:
        """Where it stands, with a timeline. Neither moves on until the block ends."""
        async with self._looking:
            if not self._is_timed:  # most callers need none, and it adds a third to the work
                self._is_timed = True
                self._start_afresh()
            await self._look(runner)
            yield self._standing

    async def _look(self, runner: Runner) -> None:
        began = time.perf_counter()
        # A job leaves after its last event is written, so in this order no run is missed.
        jobs = [] if self._up_to else await self._queue.of(self._id)
        with rare_collections:
            await self._catch_up(runner)
            self._standing, self._looked_at = await self._view(runner, jobs), began

    async def _catch_up(self, runner: Runner) -> None:
        while True:
            known = self.length
            page = await runner.store.load(self._id, max(0, known - 1), PAGE_EVENTS)
            if known and not (page and page[0].time == self._last_time):
                self._start_afresh()  # it was deleted, and its id may be another run's by now
                continue
            for event in page[1:] if known else page:
                if self.length == self._up_to:
                    return
                self._apply(event)
            if len(page) < PAGE_EVENTS:
                return

    def _apply(self, event: Event) -> None:
        if self._record:
            (self._timeline or self._record).apply(event)
        elif self._is_timed:
            self._timeline = Timeline([event])
            self._record = self._timeline.record
        else:
            assert isinstance(event, RunStarted)
            self._record = RunRecord(event)
        self._last_time = event.time
        if isinstance(event, RunEnded) and event.status != "needs_input":
            self._first_end = self._first_end or event.seq

    async def _view(self, runner: Runner, jobs: list[Job]) -> Standing | None:
        record, before = self._record, self._standing
        if before and (before.length, before.jobs) == (self.length, jobs):
            return before
        if not record:
            order = jobs[0].order if jobs else None
            return Standing(runner.queued(order), jobs, None, order.owner) if order else None
        is_large = len(record.tasks) > PAGE_EVENTS
        run = await in_thread(runner.view, record) if is_large else runner.view(record)
        run = with_jobs(run, record, jobs)
        owner = record.started.owner
        return Standing(run, jobs, record, owner, self.length, self._first_end, self._timeline)


class SharedFolds:
    """Those in use, and for a while the last few that took over a page to make."""

    def __init__(self, make: Callable[[str], RunFold]) -> None:
        self._make, self._users = make, Counter[str]()
        self._in_use: dict[str, RunFold] = {}
        self._kept: dict[str, tuple[RunFold, float]] = {}

    @contextmanager
    def of(self, id: str) -> Iterator[RunFold]:
        if id not in self._in_use:
            self._in_use[id] = self._kept.pop(id)[0] if id in self._kept else self._make(id)
        self._users[id] += 1
        try:
            yield self._in_use[id]
        finally:
            self._users[id] -= 1
            if not self._users[id]:
                del self._users[id]
                if (fold := self._in_use.pop(id)).length > PAGE_EVENTS:
                    self._kept[id] = fold, time.monotonic()
                    self._kept = dict([*self._kept.items()][-MOST_KEPT:])

    async def drop_idle(self) -> None:
        oldest = time.monotonic() - KEPT_SECONDS
        self._kept = {id: kept for id, kept in self._kept.items() if kept[1] > oldest}
