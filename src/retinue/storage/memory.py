"""Runs that last as long as their team does."""

import asyncio
import math
import os
import shutil
import tempfile
import threading
import time
import uuid
import weakref
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from retinue.core.events import Event, RunStarted, dump_event, parse_event
from retinue.core.identity import Identity
from retinue.core.run import RunSummary
from retinue.core.threads import in_thread
from retinue.storage.blobs import Blobs
from retinue.storage.store import RunBusy, RunFilter, Store, digests_in, parse_journal

_TEMPORARY = Path(tempfile.gettempdir())


class MemoryStore(Store):
    place = "in this team's memory. Give the team a store= to keep its runs"

    def __init__(self) -> None:
        self._journals: dict[str, list[str]] = {}
        """As text, which is smaller than objects and costs the garbage collector nothing."""
        self._threads: dict[str, dict[str, RunSummary]] = {}
        self._claimed: dict[str, defaultdict[int, Future[None]]] = {}
        """For each run that is at work, the requests to cancel it, by attempt."""
        self._claiming = threading.Lock()
        self.blobs = Blobs(_TEMPORARY / f"retinue-{uuid.uuid4().hex}")
        weakref.finalize(self, _remove_folder, self.blobs.folder, os.getpid())

    async def append(self, run: str, events: Sequence[Event], summary: RunSummary | None) -> None:
        with self._claiming:
            if isinstance(first := events[0], RunStarted):
                self._check_thread(first.identity, first.thread)
            self._journals.setdefault(run, []).extend(map(dump_event, events))
            if summary:
                self._threads.setdefault(summary.thread, {})[run] = summary

    async def check_thread(self, who: Identity, thread: str) -> None:
        self._check_thread(who, thread)

    def _check_thread(self, who: Identity, thread: str) -> None:
        runs = [*self._threads.get(thread, {}).values()]
        who.check_thread(thread, {run.user for run in runs if run.owner == who.owner})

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
            and wanted.user in (None, run.user or "")
            and (wanted.since or 0) <= run.started < (wanted.before or math.inf)
        ]
        found.sort(key=lambda run: run.started)
        return found if wanted.last is None else found[max(0, len(found) - wanted.last) :]

    async def delete(self, runs: Sequence[str]) -> list[str]:
        idle = [run for run in runs if run in self._journals and run not in self._claimed]
        digests, latest = set[str](), 0.0
        for run in idle:
            stored = self._journals.pop(run)
            started = parse_event(stored[0])
            assert isinstance(started, RunStarted)
            del self._threads[started.thread][run]
            digests |= digests_in(stored)
            latest = max(latest, parse_event(stored[-1]).time)
        await self._remove_unused(digests, latest)
        return idle

    async def erase(self, digests: Collection[str]) -> int:
        return await self._remove_unused({*digests}, time.time())

    async def _remove_unused(self, digests: set[str], unless_put_after: float) -> int:
        if digests:
            digests.difference_update(*map(digests_in, [*self._journals.values()]))
            await in_thread(self.blobs.remove, digests, unless_put_after)
        return len(digests)

    async def ask_to_cancel(self, run: str, attempt: int) -> None:
        with suppress(KeyError, InvalidStateError):
            self._claimed[run][attempt].set_result(None)

    async def cancellation(self, run: str, attempt: int) -> None:
        await asyncio.wrap_future(self._claimed[run][attempt])

    @asynccontextmanager
    async def claim(self, run: str) -> AsyncIterator[None]:
        with self._claiming:
            if run in self._claimed:
                raise RunBusy(run)
            self._claimed[run] = defaultdict(Future)
        try:
            yield
        finally:
            del self._claimed[run]


def _remove_folder(folder: Path, process: int) -> None:
    if os.getpid() == process:  # a forked child leaves it to its parent
        shutil.rmtree(folder, ignore_errors=True)
