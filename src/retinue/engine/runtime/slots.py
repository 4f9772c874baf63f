"""`max_agents`: how many tasks work at once. A task that waits holds no slot."""

import asyncio
import heapq
import itertools
from collections.abc import Sequence

from retinue.core.task_record import TaskRecord


class Slots:
    """Hands out slots. When they are scarce, the task that the longest chain waits for is first."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._claims: dict[str, asyncio.Future[None]] = {}
        self._queue: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._lining_up, self._shorter = asyncio.Lock(), asyncio.Event()

    @property
    def are_in_use(self) -> bool:
        return bool(self._claims)

    def claim(self, task: TaskRecord) -> asyncio.Future[None]:
        """Resolves once the task has a slot. Claiming again changes nothing."""
        if task.id not in self._claims:
            claim = self._claims[task.id] = asyncio.get_running_loop().create_future()
            heapq.heappush(self._queue, (-task.created.rank, next(self._arrivals), claim))
            self._grant()
        return self._claims[task.id]

    async def line_up(self, tasks: Sequence[TaskRecord]) -> None:
        """Claim slots for all the tasks, once the claims before theirs are about to run out."""
        async with self._lining_up:
            while len(self._queue) >= len(tasks) > 0:
                self._shorter.clear()
                await self._shorter.wait()
            for task in tasks:
                self.claim(task)

    def release(self, task: TaskRecord) -> None:
        claim = self._claims.pop(task.id, None)
        if claim and not claim.cancel() and not claim.cancelled():
            self._free += 1
            self._grant()

    def _grant(self) -> None:
        while self._free and self._queue:
            *_, claim = heapq.heappop(self._queue)
            self._shorter.set()
            if not claim.done():
                self._free -= 1
                claim.set_result(None)
