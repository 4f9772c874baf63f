"""Runs as their owner sees them: one, many, waited for, or followed event by event."""

import time
from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import product
from types import UnionType

from retinue.core.errors import InputError
from retinue.core.events import Event
from retinue.core.run import RunSummary
from retinue.core.threads import in_thread, iterate
from retinue.core.views import as_summary
from retinue.engine.inputs import checked_id
from retinue.server.backend import Backend
from retinue.server.dispatcher import Dispatcher
from retinue.server.errors import NotFound, Overloaded
from retinue.server.folds import PAGE_EVENTS, RunFold, SharedFolds, Standing
from retinue.server.frames import EventFrame
from retinue.server.jobs import for_approver
from retinue.storage.store import RunFilter, Unreadable
from retinue.storage.stored_runs import load_journals
from retinue.tracing.stats import Stats
from retinue.tracing.timeline import Timeline

_QUIET_SECONDS = 15
_POLL_SECONDS = 1


class Reading:
    def __init__(self, backend: Backend, dispatcher: Dispatcher) -> None:
        self._backend, self._dispatcher = backend, dispatcher
        self.folds = SharedFolds(lambda id: RunFold(id, backend.queue))
        self.streams = Counter[str | None]()
        """How many each caller has open."""

    async def standing(self, owner: str | None, id: str) -> Standing:
        """One of the owner's own runs. Its record is shared, so it is only to be read."""
        if (now := await self._shared(id)).owner != owner:
            raise no_such_run(id)
        return now

    async def shown_to(
        self, caller: str | None, id: str, *, as_first_ended: bool = False
    ) -> Standing:
        """One of the caller's own runs, or the approvals of a run that the caller approves for.

        With `as_first_ended`, whatever a resume has done since the run's first end is left out.
        """
        now = await self._shared(id)
        approves = now.has_approvals and self._backend.approvers.may_approve(caller, now.owner)
        if now.owner != caller and not approves:
            raise no_such_run(id)
        if as_first_ended and now.first_end and (now.jobs or now.length > now.first_end):
            now = await self._read(id, RunFold(id, self._backend.queue, now.first_end))
        if now.owner == caller:
            return now
        return Standing(for_approver(now.run), [], None, now.owner, now.length)

    async def anyones(self, id: str) -> Standing:
        """With a record of its own, to which the caller may apply further events."""
        return await self._read(id, RunFold(id, self._backend.queue))

    async def _shared(self, id: str) -> Standing:
        with self.folds.of(id) as fold:
            return await self._read(id, fold)

    async def _read(self, id: str, fold: RunFold) -> Standing:
        try:
            checked_id(id, "run")
        except InputError:
            raise no_such_run(id) from None
        if not (now := await fold.standing(self._backend.runner)):
            raise no_such_run(id)
        return now

    async def journal(
        self, owner: str | None, id: str, kinds: type[Event] | UnionType = Event
    ) -> list[Event]:
        """The events of those kinds, read a page at a time so that the store stays free."""
        events = []
        for after in range(0, (await self.standing(owner, id)).length, PAGE_EVENTS):
            page = await self._backend.store.load(id, after, PAGE_EVENTS)
            events += [event for event in page if isinstance(event, kinds)]
        return events

    async def wait(self, owner: str | None, id: str, seconds: float) -> Standing:
        """The run, once it rests or after so many seconds."""
        deadline, followers = time.monotonic() + seconds, self._backend.followers
        with followers.follow(id, events=False) as follower, self.folds.of(id):
            now = await self.shown_to(owner, id)
            if now.run.status not in ("queued", "running") or not seconds:
                return now
            del now  # or each caller would keep its own moment of a large run in memory
            while (left := deadline - time.monotonic()) > 0 and not followers.dismissed:
                await follower.wait(min(left, self._pause(id)))
                if not (await follower.feed.progress()).is_busy:
                    break
            return await self.shown_to(owner, id)

    @contextmanager
    def place_for_a_stream(self, caller: str | None) -> Iterator[None]:
        if self.streams[caller] >= (most := self._backend.settings.readers):
            raise Overloaded(
                f"You have {most:,} streams open, which is the limit. Close one, or try later."
            )
        self.streams[caller] += 1
        try:
            yield
        finally:
            self.streams[caller] -= 1

    async def events(self, id: str, after: int) -> AsyncGenerator[list[EventFrame], None]:
        """The events past `after` until the run rests, a few at a time, or none if it is quiet."""
        followers = self._backend.followers
        with followers.follow(id, events=True) as follower:
            feed, stale = follower.feed, True
            while True:
                if stale:
                    progress = await feed.progress()
                    while after < progress.length:
                        await feed.take_turn()
                        if not (frames := await feed.stored(after, followers.count(id))):
                            return
                        yield frames
                        after = frames[-1].seq
                    if not progress.is_busy or followers.dismissed:
                        return
                    follower.skip_to(after)
                heard, stale = await follower.wait(self._pause(id))
                frames = []
                for frame in heard:
                    if frame.seq > after + 1:
                        feed.outdate()
                        stale = True
                        break
                    if frame.seq in (0, after + 1):
                        frames.append(frame)
                        after = frame.seq or after
                yield frames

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
