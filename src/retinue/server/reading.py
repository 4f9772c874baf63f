"""A run as its owner sees it: as it stands, waited for, or followed event by event."""

import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from types import UnionType

from retinue.core.errors import InputError
from retinue.core.events import Event
from retinue.engine.inputs import checked_id
from retinue.server.backend import Backend
from retinue.server.dispatcher import Dispatcher
from retinue.server.errors import NotFound, Overloaded
from retinue.server.folds import PAGE_EVENTS, RunFold, SharedFolds, Standing
from retinue.server.frames import EventFrame
from retinue.server.jobs import for_approver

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
        if (now := await self.shared(id)).owner != owner:
            raise no_such_run(id)
        return now

    async def shown_to(
        self, caller: str | None, id: str, *, as_first_ended: bool = False
    ) -> Standing:
        """One of the caller's own runs, or the approvals of a run that the caller approves for.

        With `as_first_ended`, whatever a resume has done since the run's first end is left out.
        """
        now = await self.shared(id)
        self.check_may_see(caller, now)
        if as_first_ended and now.first_end and (now.jobs or now.length > now.first_end):
            now = await self._read(id, RunFold(id, self._backend.queue, now.first_end))
        if now.owner == caller:
            return now
        return Standing(for_approver(now.run), [], None, now.owner, now.length)

    def check_may_see(self, caller: str | None, now: Standing) -> None:
        approves = now.has_approvals and self._backend.approvers.may_approve(caller, now.owner)
        if now.owner != caller and not approves:
            raise no_such_run(now.run.id)

    @asynccontextmanager
    async def held_still(self, id: str) -> AsyncIterator[Standing]:
        """Anyone's run with its timeline, neither of which moves on until the block ends."""
        with self.folds.of(_checked_id(id)) as fold:
            async with fold.held_still(self._backend.runner) as now:
                if not now:
                    raise no_such_run(id)
                yield now

    async def anyones(self, id: str) -> Standing:
        """With a record of its own, to which the caller may apply further events."""
        return await self._read(id, RunFold(id, self._backend.queue))

    async def shared(self, id: str) -> Standing:
        """Anyone's run. Its record is shared, so it is only to be read."""
        with self.folds.of(id) as fold:
            return await self._read(id, fold)

    async def _read(self, id: str, fold: RunFold) -> Standing:
        _checked_id(id)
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

    def _pause(self, id: str) -> float:
        """What another process does is seen only by looking."""
        return _QUIET_SECONDS if id in self._dispatcher.working else _POLL_SECONDS


def no_such_run(id: str) -> NotFound:
    return NotFound(f"There is no run {id[:80]!r}.")


def _checked_id(id: str) -> str:
    try:
        checked_id(id, "run")
    except InputError:
        raise no_such_run(id) from None
    return id
