"""Writing a run's journal. Tasks that commit at the same moment share one write."""

import asyncio
import inspect
import logging
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

from retinue.core import events
from retinue.core.record import RunRecord
from retinue.core.run import RunSummary
from retinue.core.secrets import Redactor
from retinue.core.task_record import TaskRecord
from retinue.core.views import as_summary

logger = logging.getLogger("retinue")

Listener = Callable[[events.Event], object]

_CHANGE_THE_SUMMARY = (events.RunStarted, events.RunResumed, events.RunEnded)


class JournalStore(ABC):
    """A place that keeps journals."""

    @abstractmethod
    async def append(
        self, run: str, added: Sequence[events.Event], summary: RunSummary | None, /
    ) -> None:
        """Commit all of the events or none of them."""

    @abstractmethod
    async def load(self, run: str) -> list[events.Event]:
        """The run's journal, in order; empty if there is no such run."""

    async def count_start(self, name: str, most: int, seconds: float, /) -> float:
        """Count one more of `most` starts in `seconds`, or else return how long to wait for it.

        Only a store that machines share counts anything.
        """
        return 0


class Journal:
    """The record changes at once; the store follows in order, and then listeners hear of it."""

    def __init__(self, store: JournalStore | None, record: RunRecord, redactor: Redactor) -> None:
        self.record, self.redactor = record, redactor
        self.listeners: list[Listener] = []
        self.on_signal: Listener | None = None
        """Called as soon as the record has a signal, whichever process journaled it."""
        self.streams_tokens = False
        """Whether the listeners also get the models' text as it is written."""
        self.failed: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        """Resolves to the reason why the journal can be written no further."""
        self.store = store
        """The journal's store, or None under a host that keeps nothing and so resumes nothing."""
        self._unwritten: list[events.Event] = []
        self._next_commit: asyncio.Future[None] | None = None
        self._last_commit: asyncio.Future[None] | None = None
        self._writer: asyncio.Task[None] | None = None
        self._unheard: deque[tuple[events.Event, Awaitable[object]]] = deque()
        self._hearing: asyncio.Task[None] | None = None
        self._change = asyncio.Event()
        self._filed_under = _filed_under(record)
        if not record.started.seq:  # a new run
            record.started.seq, record.started.time = 1, time.time()
            self._queue(redactor.scrub(record.started))

    @property
    def failure(self) -> Exception | None:
        return self.failed.result() if self.failed.done() else None

    def add(self, event: events.Event, task: TaskRecord | None = None) -> None:
        """Append an event, as the task's if one is given."""
        if task:
            task.stamped(event)
        event.run, event.seq, event.time = self.record.id, self.record.length + 1, time.time()
        self._apply(self.redactor.scrub(event))
        self._queue(event)

    def exclusive(self) -> AbstractAsyncContextManager[None]:
        """Keep others out while adding what depends on other tasks' events.

        Await nothing slow inside. In one process the event loop does this; see `SharedJournal`.
        """
        return nullcontext()

    async def commit(self) -> None:
        """Return once everything added so far is safe in the store."""
        if self._last_commit and not self._last_commit.done():
            await asyncio.shield(self._last_commit)
        if self.failure:
            raise self.failure

    async def changed(self) -> None:
        """Return after the record's next change."""
        if not self.failure:
            await self._change.wait()
        if self.failure:
            raise self.failure

    def announce(self, event: events.Event) -> None:
        for listener in self.listeners:
            try:
                if inspect.isawaitable(heard := listener(event)):
                    self._unheard.append((event, heard))
                    self._hearing = self._hearing or asyncio.create_task(self._await_listeners())
            except Exception:
                _log_failure(event)

    async def all_heard(self) -> None:
        """Return once the listeners that are async have finished with every event so far."""
        if self._hearing:
            await self._hearing

    async def _await_listeners(self) -> None:
        """Await the async listeners one event after another, without holding up the run."""
        while self._unheard:
            event, heard = self._unheard.popleft()
            try:
                await heard
            except Exception:
                _log_failure(event)
        self._hearing = None

    def _apply(self, event: events.Event) -> None:
        self.record.apply(event)
        if event.request_id and self.on_signal:
            self.on_signal(event)
        self._wake()

    def _wake(self) -> None:
        self._change.set()
        self._change.clear()

    def _queue(self, *added: events.Event) -> None:
        self._unwritten += added
        if self._next_commit is None:
            self._next_commit = self._last_commit = asyncio.get_running_loop().create_future()
        if self._writer is None:
            self._writer = asyncio.create_task(self._keep_writing())

    async def _keep_writing(self) -> None:
        while committed := self._next_commit:
            try:
                if not self.failure:  # a journal with a gap could not be read back
                    await self._write()
            except Exception as error:
                self.failed.set_result(error)
                self._wake()
            finally:
                if self._next_commit is committed:
                    self._take_batch()
                committed.set_result(None)
        self._writer = None

    async def _write(self) -> None:
        batch = self._take_batch()
        if self.store:
            await self.store.append(self.record.id, batch, self._summary_after(batch))
        for event in batch:
            self.announce(event)

    def _take_batch(self) -> list[events.Event]:
        batch, self._unwritten, self._next_commit = self._unwritten, [], None
        return batch

    def _summary_after(self, batch: Sequence[events.Event]) -> RunSummary | None:
        before, self._filed_under = self._filed_under, _filed_under(self.record)
        changed = any(isinstance(event, _CHANGE_THE_SUMMARY) for event in batch)
        return as_summary(self.record) if changed or before != self._filed_under else None


def _filed_under(record: RunRecord) -> int:
    """Count the agents and the kinds of question by which a list of runs should find the run."""
    return len(record.holders) + len(record.kinds_asked)


def _log_failure(event: events.Event) -> None:
    logger.exception("A listener failed on %s.", event.type, extra={"run": event.run})
