"""Limits on concurrency and rate that hold across runs, threads and event loops."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

from retinue.core.units import parse_rate

CountStart = Callable[[str, int, float], Awaitable[float]]


class Gate:
    """`async with gate:` waits, first come first served, until one more may be inside."""

    def __init__(
        self, concurrency: int | None = None, rate: str | None = None, name: str = ""
    ) -> None:
        """Processes that share a database share the rates of their gates that have one `name`."""
        self.load = 0
        """The number of callers that are inside or waiting."""
        self.concurrency = concurrency
        self._inside = 0
        self._waiting: deque[Future[None]] = deque()
        calls, self._period = parse_rate(rate) if rate else (0, 0.0)
        self._starts: deque[float] = deque(maxlen=calls)
        self._lock = threading.Lock()
        self._name, self._line = f"{name} {calls}/{self._period}", Gate(1) if rate else None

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
        return bool(self.concurrency and self.load >= self.concurrency) or self._wait_here() > 0

    async def pace(self, count_start: CountStart | None = None) -> None:
        """Wait until one more start keeps within the rate, here and in the other processes."""
        if not self._line or not (most := self._starts.maxlen):
            return
        async with self._line:
            while True:
                if (wait := self._wait_here()) <= 0 and count_start:
                    wait = await count_start(self._name, most, self._period)
                if wait <= 0:
                    self._starts.append(time.monotonic())
                    return
                await asyncio.sleep(wait)

    def _wait_here(self) -> float:
        is_full = self._period and len(self._starts) == self._starts.maxlen
        return self._starts[0] + self._period - time.monotonic() if is_full else 0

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
