"""Whether all that a run depends on works. Anyone may ask, so no answer names a host or a path."""

import asyncio
import logging
import shutil
import time
from collections.abc import Awaitable
from pathlib import Path
from typing import TypeVar

from retinue.cluster.on_workers import OnWorkers
from retinue.core.errors import StoreError
from retinue.core.threads import in_thread
from retinue.server.backend import Backend

logger = logging.getLogger("retinue")

T = TypeVar("T")

OK = "ok"
PATIENCE_SECONDS = 3.0
FRESH_SECONDS = 1.0
LEAST_FREE_BYTES = 64 * 1024**2

_FAULTS = {
    "store": "It takes no writes.",
    "disk": "It is full, or cannot be read.",
    "temporal": "It does not answer.",
}


async def promptly(reading: Awaitable[T]) -> T:
    """For a probe, a store that is silent is as good as one that fails."""
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            return await reading
    except TimeoutError:
        raise StoreError(f"The store gave no answer in {PATIENCE_SECONDS:g} s.") from None


class Readiness:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._checking = backend, asyncio.Lock()
        self._found: dict[str, str] = {}
        self._good_until = 0.0

    async def checks(self) -> dict[str, str]:
        """Callers share one round of checks, so that asking often adds no load."""
        async with self._checking:
            if time.monotonic() >= self._good_until:
                checks = {"store": self._backend.queue.try_writing()}
                if home := self._backend.store.home:
                    checks["disk"] = in_thread(_check_room, home)
                if isinstance(engine := self._backend.runner.engine, OnWorkers):
                    checks["temporal"] = engine.ping_temporal()
                outcomes = await asyncio.gather(*map(self._outcome, checks, checks.values()))
                self._found = dict(zip(checks, outcomes, strict=True))
                self._good_until = time.monotonic() + FRESH_SECONDS
            return self._found

    async def _outcome(self, name: str, check: Awaitable[None]) -> str:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await check
        except Exception as error:  # whatever the cause, it is down
            if self._found.get(name, OK) == OK:
                cause = self._backend.runner.roster.redactor().text(str(error) or "It is silent.")
                logger.warning("The server is not ready, because of its %s check: %s", name, cause)
            return f"{_FAULTS[name]} The server's log says more."
        return OK


def _check_room(home: Path) -> None:
    folder = next(each for each in (home, *home.absolute().parents) if each.exists())
    if (free := shutil.disk_usage(folder).free) < LEAST_FREE_BYTES:
        raise OSError(f"{folder} has only {free >> 20} MB free.")
