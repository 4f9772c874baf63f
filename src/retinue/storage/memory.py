"""Runs that last as long as their team does."""

import asyncio
import math
import shutil
import tempfile
import threading
import uuid
import weakref
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from retinue.core.events import Event, RunStarted, dump_event, parse_event
from retinue.core.run import RunSummary
from retinue.storage.blobs import Blobs
from retinue.storage.store import RunBusy, RunFilter, Store, parse_journal

_TEMPORARY = Path(tempfile.gettempdir())


class MemoryStore(Store):
    place = "in this team's memory. Give the team a store= to keep its runs"

    def __init__(self) -> None:
        self._journals: dict[str, list[str]] = {}
        """As text, which is smaller than objects and costs the garbage collector nothing."""
        self._threads: dict[str, dict[str, RunSummary]] = {}
        self._claimed: dict[str, Future[None]] = {}
        self._claiming = threading.Lock()
        self.blobs = Blobs(_TEMPORARY / f"retinue-{uuid.uuid4().hex}")
        weakref.finalize(self, shutil.rmtree, self.blobs.folder, ignore_errors=True)

    async def append(self, run: str, events: Sequence[Event], summary: RunSummary | None) -> None:
        self._journals.setdefault(run, []).extend(map(dump_event, events))
        if summary:
            self._threads.setdefault(summary.thread, {})[run] = summary

    async def load(self, run: str, after: int = 0) -> list[Event]:
        return parse_journal(run, self._journals.get(run, [])[after:], after)

    async def runs(self, wanted: RunFilter) -> list[RunSummary]:
        threads = (
            [self._threads.get(wanted.thread, {})] if wanted.thread else [*self._threads.values()]
        )
        found = [
            run
            for thread in threads
            for run in [*thread.values()]
            if wanted.status in (None, run.status)
            and wanted.owner in (None, run.owner or "")
            and (wanted.since or 0) <= run.started < (wanted.before or math.inf)
        ]
        return sorted(found, key=lambda run: run.started)[-(wanted.last or 0) :]

    async def delete(self, runs: Sequence[str]) -> list[str]:
        idle = [run for run in runs if run in self._journals and run not in self._claimed]
        for run in idle:
            started = parse_event(self._journals.pop(run)[0])
            assert isinstance(started, RunStarted)
            del self._threads[started.thread][run]
        return idle

    async def ask_to_cancel(self, run: str) -> None:
        with suppress(KeyError, InvalidStateError):
            self._claimed[run].set_result(None)

    async def cancellation(self, run: str) -> None:
        await asyncio.wrap_future(self._claimed[run])

    @asynccontextmanager
    async def claim(self, run: str) -> AsyncIterator[None]:
        with self._claiming:
            if run in self._claimed:
                raise RunBusy(run)
            self._claimed[run] = Future()
        try:
            yield
        finally:
            del self._claimed[run]
