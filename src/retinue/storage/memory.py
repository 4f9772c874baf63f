"""Runs that last as long as their team does."""

import shutil
import tempfile
import threading
import uuid
import weakref
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from retinue.core.events import Event
from retinue.core.run import RunSummary
from retinue.storage.blobs import Blobs
from retinue.storage.store import RunBusy, Store

_TEMPORARY = Path(tempfile.gettempdir())


class MemoryStore(Store):
    def __init__(self) -> None:
        self._journals: dict[str, list[Event]] = {}
        self._threads: dict[str, dict[str, RunSummary]] = {}
        self._claimed: set[str] = set()
        self._claiming = threading.Lock()
        self.blobs = Blobs(_TEMPORARY / f"retinue-{uuid.uuid4().hex}")
        weakref.finalize(self, shutil.rmtree, self.blobs.folder, ignore_errors=True)

    async def append(self, run: str, events: Sequence[Event], summary: RunSummary | None) -> None:
        self._journals.setdefault(run, []).extend(events)
        if summary:
            self._threads.setdefault(summary.thread, {})[run] = summary

    async def load(self, run: str) -> list[Event]:
        return list(self._journals.get(run, ()))

    async def thread(self, thread: str) -> list[RunSummary]:
        return list(self._threads.get(thread, {}).values())

    @asynccontextmanager
    async def claim(self, run: str) -> AsyncIterator[None]:
        with self._claiming:
            if run in self._claimed:
                raise RunBusy(run)
            self._claimed.add(run)
        try:
            yield
        finally:
            self._claimed.discard(run)
