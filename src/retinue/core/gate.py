"""Limits on concurrency and rate that hold across runs, threads and event loops."""

import asyncio
import threading
import time
from collections import deque
from concurrent.futures import Future

from retinue.core.units import parse_rate


class Gate:
    """`async with gate:` waits, first come first served, until one more may be inside."""

    def __init__(self, concurrency: int | None = None, rate: str | None = None) -> None:
        self.load = 0
        """How many are inside or waiting."""
        self.concurrency = concurrency
        self._inside = 0
        self._waiting: deque[Future[None]] = deque()
        calls, self._period = parse_rate(rate) if rate else (0, 0.0)
        self._starts: deque[float] = deque(maxlen=calls)
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        turn: Future[None] | None = None
        with self._lock:
            self.load += 1
            if self.concurrency and self._inside >= self.concurrency:
                self._waiting.append(turn := Future())
            else:
                self._inside += 1
        if turn:
            try:
                await asyncio.wrap_future(turn)
            except asyncio.CancelledError:
                self._leave(was_inside=not turn.cancel())
                raise

    async def __aexit__(self, *_: object) -> None:
        self._leave(was_inside=True)

    @property
    def is_full(self) -> bool:
        """Whether one more would have to wait, for a place or for the rate."""
        paced = self._period and len(self._starts) == self._starts.maxlen
        return bool(self.concurrency and self.load >= self.concurrency) or bool(
            paced and self._starts[0] + self._period > time.monotonic()
        )

    async def pace(self) -> None:
        """Wait until one more start keeps within the rate."""
        while self._period:
            with self._lock:
                now = time.monotonic()
                full = len(self._starts) == self._starts.maxlen
                wait = self._starts[0] + self._period - now if full else 0
                if wait <= 0:
                    self._starts.append(now)
                    return
            await asyncio.sleep(wait)

    def _leave(self, was_inside: bool) -> None:
        with self._lock:
            self.load -= 1
            if not was_inside:
                return
            while self._waiting:
                turn = self._waiting.popleft()
                if turn.set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            self._inside -= 1
