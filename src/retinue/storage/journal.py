"""Writing a run's journal. Tasks that commit at the same moment share one write."""

import asyncio
import logging
import time
from collections.abc import Callable

from retinue.core import events
from retinue.core.record import RunRecord
from retinue.core.secrets import Redactor
from retinue.core.views import as_summary
from retinue.storage.store import JournalStore

logger = logging.getLogger("retinue")

Listener = Callable[[events.Event], object]

_CHANGE_THE_SUMMARY = (events.RunStarted, events.RunResumed, events.RunEnded)


class Journal:
    """The record changes at once; the store follows in order, and then listeners hear of it."""

    def __init__(self, store: JournalStore, record: RunRecord, redactor: Redactor) -> None:
        self.record, self.redactor = record, redactor
        self.listeners: list[Listener] = []
        self._store = store
        self._unwritten: list[events.Event] = []
        self._next_commit: asyncio.Future[None] | None = None
        self._last_commit: asyncio.Future[None] | None = None
        self._writer: asyncio.Task[None] | None = None
        self._failure: BaseException | None = None

    @classmethod
    def begin(
        cls, store: JournalStore, started: events.RunStarted, redactor: Redactor
    ) -> "Journal":
        started.seq, started.time = 1, time.time()
        journal = cls(store, RunRecord(redactor.scrub(started)), redactor)
        journal._queue(started)
        return journal

    def add(self, event: events.Event) -> None:
        event.run, event.seq, event.time = self.record.id, self.record.length + 1, time.time()
        self.record.apply(self.redactor.scrub(event))
        self._queue(event)

    async def commit(self) -> None:
        """Return once everything added so far is safe in the store."""
        if self._last_commit:
            await asyncio.shield(self._last_commit)
        if self._failure:
            raise self._failure

    def announce(self, event: events.Event) -> None:
        for listener in self.listeners:
            try:
                listener(event)
            except Exception:
                logger.exception("A listener failed on %s.", event.type, extra={"run": event.run})

    def _queue(self, event: events.Event) -> None:
        self._unwritten.append(event)
        if self._next_commit is None:
            self._next_commit = self._last_commit = asyncio.get_running_loop().create_future()
        if self._writer is None:
            self._writer = asyncio.create_task(self._write())

    async def _write(self) -> None:
        while self._next_commit:
            batch, committed = self._unwritten, self._next_commit
            self._unwritten, self._next_commit = [], None
            try:
                if not self._failure:  # a journal with a gap could not be read back
                    changed = any(isinstance(event, _CHANGE_THE_SUMMARY) for event in batch)
                    summary = as_summary(self.record) if changed else None
                    await self._store.append(self.record.id, batch, summary)
                    for event in batch:
                        self.announce(event)
            except Exception as error:
                self._failure = error
            finally:
                committed.set_result(None)
        self._writer = None
