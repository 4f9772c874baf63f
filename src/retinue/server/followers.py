"""Passing a run's events to those who follow it. The store has the truth; this is the short cut."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from retinue.core.events import Event
from retinue.server.feed import RunFeed
from retinue.server.frames import PIECE_BYTES, EventFrame, fitting

MAX_UNREAD_EVENTS = 1_000
MAX_UNREAD_BYTES = 1024**2


class Follower:
    def __init__(self, feed: RunFeed, wants_events: bool) -> None:
        self.feed, self.wants_events = feed, wants_events
        self._unread: list[EventFrame] = []
        self._unread_bytes = 0
        self._stale = False
        self._news = asyncio.Event()

    def hear(self, frame: EventFrame) -> None:
        if len(self._unread) >= MAX_UNREAD_EVENTS or self._unread_bytes > MAX_UNREAD_BYTES:
            self._drop(len(self._unread))  # a slow reader catches up from the store
            self.feed.outdate()
            self._stale = True
        self._unread.append(frame)
        self._unread_bytes += len(frame.encoded)
        self._news.set()

    def nudge(self) -> None:
        self.feed.outdate()
        self._stale = True
        self._news.set()

    def skip_to(self, seq: int) -> None:
        """Drop what the store has supplied already, and the tokens that led up to it."""
        known = [place for place, frame in enumerate(self._unread, 1) if 0 < frame.seq <= seq]
        self._drop(max(known, default=0))

    async def wait(self, seconds: float) -> tuple[list[EventFrame], bool]:
        """The next few new events, and whether it is time to look at the store."""
        try:
            async with asyncio.timeout(seconds):
                await self._news.wait()
        except TimeoutError:
            self._stale = True
        await self.feed.take_turn()
        frames = fitting(self._unread, PIECE_BYTES)
        self._drop(len(frames))
        if self._unread:
            return frames, False
        stale, self._stale = self._stale, False
        self._news.clear()
        return frames, stale

    def _drop(self, count: int) -> None:
        self._unread_bytes -= sum(len(frame.encoded) for frame in self._unread[:count])
        del self._unread[:count]


class Followers:
    def __init__(self, make_feed: Callable[[str], RunFeed]) -> None:
        self.dismissed = False
        self._make_feed = make_feed
        self._by_run: dict[str, set[Follower]] = {}

    @contextmanager
    def follow(self, run: str, *, events: bool) -> Iterator[Follower]:
        others = self._by_run.setdefault(run, set())
        follower = Follower(next(iter(others)).feed if others else self._make_feed(run), events)
        follower.feed.outdate()
        others.add(follower)
        try:
            yield follower
        finally:
            others.remove(follower)
            if not others:
                del self._by_run[run]

    def count(self, run: str) -> int:
        return len(self._by_run.get(run, ()))

    def tell(self, event: Event) -> None:
        if readers := [each for each in self._by_run.get(event.run, ()) if each.wants_events]:
            frame = EventFrame.of(event)
            for follower in readers:
                follower.hear(frame)

    def nudge(self, run: str) -> None:
        for follower in self._by_run.get(run, ()):
            follower.nudge()

    def dismiss(self) -> None:
        """End every stream and wait, so that none holds up the server's exit."""
        self.dismissed = True
        for run in self._by_run:
            self.nudge(run)
