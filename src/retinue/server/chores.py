"""Background work that outlasts a store's bad moments."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from retinue.core.errors import StoreError

logger = logging.getLogger("retinue")

T = TypeVar("T")

RETRY_SECONDS = 2


class Chore:
    """Does its step every so many seconds, and sooner when it is woken."""

    def __init__(self, step: Callable[[], Awaitable[object]], seconds: float) -> None:
        self._step, self._seconds = step, seconds
        self._woken = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._repeat())

    def wake(self) -> None:
        self._woken.set()

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _repeat(self) -> None:
        while True:
            self._woken.clear()
            try:
                await persistently(self._step)
            except Exception:
                logger.exception("The server's background work failed, and will be tried again.")
                await asyncio.sleep(RETRY_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._seconds):
                    await self._woken.wait()


async def persistently(work: Callable[[], Awaitable[T]]) -> T:
    """Try until the store works again. An outage is logged once."""
    warned = False
    while True:
        try:
            return await work()
        except StoreError as error:
            if not warned:
                logger.warning("%s The server keeps trying.", error)
            warned = True
            await asyncio.sleep(RETRY_SECONDS)
