"""What the followers of one run share: their looks at the store, and a window on its journal."""

import asyncio
import time
from collections import OrderedDict
from itertools import count, takewhile

from retinue.server.folds import PAGE_EVENTS
from retinue.server.frames import PIECE_BYTES, EventFrame, fitting
from retinue.storage.service.queue import Queue, RunProgress
from retinue.storage.store import Store

WINDOW_BYTES_PER_READER = 256 * 1024
LARGEST_WINDOW_BYTES = 16 * 1024**2

_FRESH_SECONDS = 0.5


class RunFeed:
    def __init__(self, id: str, store: Store, queue: Queue) -> None:
        self._id, self._store, self._queue = id, store, queue
        self._looking, self._loading, self._turn = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()
        self._progress, self._looked_at, self._outdated_at = RunProgress(True, 0), 0.0, 0.0
        self._window, self._window_bytes = OrderedDict[int, EventFrame](), 0
        self._page_events = PAGE_EVENTS // 10

    def outdate(self) -> None:
        """No look at the store that began before now will do any longer."""
        self._outdated_at = time.perf_counter()

    async def progress(self) -> RunProgress:
        since = max(self._outdated_at, time.perf_counter() - _FRESH_SECONDS)
        async with self._looking:
            if self._looked_at <= since:
                began = time.perf_counter()
                self._progress, self._looked_at = await self._queue.progress(self._id), began
            return self._progress

    async def take_turn(self) -> None:
        """Its readers are served one to a round of the event loop, so other work goes on."""
        async with self._turn:
            await asyncio.sleep(0)

    async def stored(self, after: int, readers: int) -> list[EventFrame]:
        """The next few stored events. It gives none if the run was deleted."""
        if after + 1 not in self._window:
            async with self._loading:
                if after + 1 not in self._window:
                    await self._load(after, readers)
        at_hand = takewhile(self._window.__contains__, count(after + 1))
        return fitting((self._window[seq] for seq in at_hand), PIECE_BYTES)

    async def _load(self, after: int, readers: int) -> None:
        room = min(readers * WINDOW_BYTES_PER_READER, LARGEST_WINDOW_BYTES)
        page = await self._store.load(self._id, after, self._page_events)
        new = (EventFrame.of(event) for event in page if event.seq not in self._window)
        frames = fitting(new, room // 2)
        if len(page) == self._page_events or len(frames) < len(page):  # so that most of it fits
            self._page_events = min(2 * len(frames), PAGE_EVENTS)
        self._window_bytes += sum(len(frame.encoded) for frame in frames)
        while self._window and self._window_bytes > room:
            self._window_bytes -= len(self._window.popitem(last=False)[1].encoded)
        self._window.update((frame.seq, frame) for frame in frames)
