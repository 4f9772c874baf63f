"""Passing a run's events to those who follow it. The store has the truth; this is the short cut."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from retinue.core.events import Event

MAX_UNREAD_EVENTS = 1_000


class Follower:
    def __init__(self, wants_events: bool) -> None:
        self.wants_events = wants_events
        self._unread: list[Event] = []
        self._stale = False
        self._news = asyncio.Event()

    def hear(self, event: Event) -> None:
        if len(self._unread) >= MAX_UNREAD_EVENTS:  # a slow reader catches up from the store
            self._unread.clear()
            self._stale = True
        self._unread.append(event)
        self._news.set()

    def nudge(self) -> None:
        self._stale = True
        self._news.set()

    def skip_to(self, seq: int) -> None:
        """Drop what the store has supplied already, and the tokens that led up to it."""
        known = [place for place, event in enumerate(self._unread, 1) if 0 < event.seq <= seq]
        del self._unread[: max(known, default=0)]

    async def wait(self, seconds: float) -> tuple[list[Event], bool]:
        """New events, and whether it is time to look at the store."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
        events, stale = self._unread, self._stale or not self._news.is_set()
        self._unread, self._stale = [], False
        self._news.clear()
        return events, stale


class Followers:
    def __init__(self) -> None:
        self.dismissed = False
        self._by_run: dict[str, set[Follower]] = {}

    @contextmanager
    def follow(self, run: str, *, events: bool) -> Iterator[Follower]:
        follower = Follower(events)
        self._by_run.setdefault(run, set()).add(follower)
        try:
            yield follower
        finally:
            self._by_run[run].remove(follower)
            if not self._by_run[run]:
                del self._by_run[run]

    def tell(self, event: Event) -> None:
        for follower in self._by_run.get(event.run, ()):
            if follower.wants_events:
                follower.hear(event)

    def nudge(self, run: str) -> None:
        for follower in self._by_run.get(run, ()):
            follower.nudge()

    def dismiss(self) -> None:
        """End every stream and wait, so that none holds up the server's exit."""
        self.dismissed = True
        for run in self._by_run:
            self.nudge(run)
