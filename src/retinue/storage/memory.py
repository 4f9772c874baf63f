"""Runs that last as long as their team does."""

import os
import shutil
import tempfile
import threading
import time
import uuid
import weakref
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from itertools import islice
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
        """Each run's events as text, which is smaller than objects and spares the collector."""
        self._threads: dict[str, dict[str, RunSummary]] = {}
        self._claimed: dict[str, dict[str | None, tuple[int, str]]] = {}
        """The signals of each run that is at work, by id, each with the attempt that it is for."""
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

    async def load(self, run: str, after: int = 0, most: int | None = None) -> list[Event]:
        return parse_journal(run, self._journals.get(run, [])[after : most and after + most], after)

    async def runs(self, wanted: RunFilter) -> list[RunSummary]:
        if wanted.thread:
            runs = [*self._threads.get(wanted.thread, {}).values()]
        else:
            everyone = (run for thread in [*self._threads.values()] for run in [*thread.values()])
            runs = sorted(everyone, key=lambda run: run.started)
        found = filter(wanted.matches, reversed(runs))
        return [*islice(found, wanted.last)][::-1]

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

    async def post_signal(self, run: str, attempt: int, signal: Event) -> None:
        self._claimed.get(run, {})[signal.request_id] = attempt, dump_event(signal)

    async def drop_signal(self, run: str, request_id: str) -> None:
        self._claimed.get(run, {}).pop(request_id, None)

    async def posted_signals(self, run: str, attempt: int) -> Iterable[str]:
        return [signal for at, signal in [*self._claimed.get(run, {}).values()] if at == attempt]

    @asynccontextmanager
    async def claim(self, run: str) -> AsyncIterator[None]:
        with self._claiming:
            if run in self._claimed:
                raise RunBusy(run)
            self._claimed[run] = {}
        try:
            yield
        finally:
            del self._claimed[run]


def _remove_folder(folder: Path, process: int) -> None:
    if os.getpid() == process:  # a forked child leaves it to its parent
        shutil.rmtree(folder, ignore_errors=True)
