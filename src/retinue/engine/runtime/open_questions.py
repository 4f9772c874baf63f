"""Keeping a task that has asked ready for its answer, for as long as others are at work."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from retinue.core.errors import StoreError
from retinue.core.task_record import QuestionRecord
from retinue.engine.runtime.due import can_advance
from retinue.storage.journal import Journal

_MOST_WAITING = 1_000  # each holds its task's graph in memory
_LULL_SECONDS = 0.25


class OpenQuestions:
    """Either no question has interrupted the graph yet, or all of them do."""

    def __init__(self, journal: Journal, is_at_work: Callable[[], bool]) -> None:
        self._journal, self._record, self._is_at_work = journal, journal.record, is_at_work
        self._waiting: dict[QuestionRecord, asyncio.Future[None]] = {}
        self._watcher: asyncio.Task[None] | None = None
        self.are_interrupting = False

    async def wait_for_answer(self, asked: QuestionRecord) -> None:
        """Return once the question is settled, or nothing else in the run can go on."""
        if self.are_interrupting or len(self._waiting) >= _MOST_WAITING or self._is_idle():
            self._interrupt_all()
            return
        self._waiting[asked] = woken = asyncio.get_running_loop().create_future()
        self._watcher = self._watcher or asyncio.create_task(self._watch())
        try:
            await woken
        finally:
            self._waiting.pop(asked, None)
            if not self._waiting and self._watcher:
                self._watcher.cancel()
                self._watcher = None

    async def _watch(self) -> None:
        tasks, signals = self._record.tasks, -1
        with suppress(StoreError):  # the steps report that
            while True:
                if signals != (signals := len(self._record.requests)):
                    self._wake(
                        [q for q in self._waiting if q.answer or tasks[q.question.task].ended]
                    )
                if self._is_idle():
                    break
                try:
                    async with asyncio.timeout(_LULL_SECONDS):
                        await self._journal.changed()
                except TimeoutError:
                    # A step can be due and yet wait, in the graph, for the task that has asked.
                    if not self._is_at_work():
                        break
        self._interrupt_all()

    def _is_idle(self) -> bool:
        root = self._record.root
        beside_it = () if self._record.started.planned else root.unreported
        return not any(can_advance(self._record, task) for task in (root, *beside_it))

    def _interrupt_all(self) -> None:
        self.are_interrupting = True
        self._wake([*self._waiting])

    def _wake(self, questions: list[QuestionRecord]) -> None:
        for woken in map(self._waiting.__getitem__, questions):
            if not woken.done():
                woken.set_result(None)
