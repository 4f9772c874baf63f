"""A run while it is at work in this process, and reaching into it from any thread."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

from langchain_core.runnables.config import var_child_runnable_config

from retinue.core.errors import InputError, Mistake, choices
from retinue.core.plan import Subtask
from retinue.core.views import as_run
from retinue.engine.actions.messages import topic_message
from retinue.engine.host.invocation import Invocation
from retinue.engine.inputs import checked_subtask
from retinue.engine.runs.seam import Engine
from retinue.engine.runtime.nesting import current_outer
from retinue.engine.runtime.plans import create_task
from retinue.engine.runtime.session import Session
from retinue.tracing.exports import langsmith_settings
from retinue.tracing.notebook import shown_live

T = TypeVar("T")


def not_at_work(id: str) -> InputError:
    return InputError(f"Run {id} is not at work in this process. Start another on its thread.")


class LiveRun:
    def __init__(self, engine: Engine, session: Session) -> None:
        self.session, self._engine = session, engine
        self._cancelled = False
        self._work = asyncio.create_task(self._work_and_close())

    async def wait(self) -> None:
        """Until it rests. Cancelling the caller cancels the run."""
        record = self.session.record
        asked = asyncio.create_task(self._engine.store.cancellation(record.id, record.attempt))
        asked.add_done_callback(lambda _: None if asked.cancelled() else self.cancel())
        try:
            await self._work
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if not self._cancelled or (caller and caller.cancelling()):
                raise
        finally:
            asked.cancel()

    def cancel(self) -> None:
        """Only once, since a second would cut short the recording of the first."""
        if not self._cancelled:
            self._cancelled = True
            self.session.scheduler.loop.call_soon_threadsafe(self._work.cancel)

    def suspend(self) -> None:
        """Stop as a crash would, so that the run stays `running` for the next process."""
        self.session.scheduler.suspended |= not self._cancelled
        self.cancel()

    def add_task(self, subtask: Subtask) -> str:
        return self._inside(self._add_task, checked_subtask(self.session.view.roster, subtask))

    def publish(self, topic: str, message: Any) -> None:
        try:
            self._inside(self.session.journal.add, topic_message(self.session.view, topic, message))
        except Mistake as error:
            raise InputError(str(error)) from None

    def is_on_this_loop(self) -> bool:
        try:
            return asyncio.get_running_loop() is self.session.scheduler.loop
        except RuntimeError:
            return False

    async def _work_and_close(self) -> None:
        # Called from a tool or a node, the run is still its own and no subgraph of theirs.
        var_child_runnable_config.set(None)
        current_outer.set(None)
        session, settings = self.session, self.session.view.roster.settings
        progress = shown_live(lambda: as_run(session.record, session.view.roster.shared_keys))
        async with Invocation(session), nullcontext() if session.record.started.trial else progress:
            with langsmith_settings(settings.tracing, session.journal.redactor.text):
                await self._engine.work(session)

    def _add_task(self, subtask: Subtask) -> str:
        session = self.session
        subtasks = [task.id for task in session.record.tasks.values() if task.parent]
        for need in subtask.needs:
            if need not in subtasks:
                raise InputError(
                    f"The run has no subtask {need!r} to wait for. {choices(need, subtasks)}"
                )
        if len(subtasks) >= session.view.limits.subtasks:
            raise InputError(f"The run is at its limit of {session.view.limits.subtasks} subtasks.")
        task = create_task(session.step(session.record.root), subtask, list(subtask.needs))
        self._engine.take_on(session, task)
        return task.id

    def _inside(self, change: Callable[[Any], T], given: Any) -> T:
        record = self.session.record

        def checked() -> T:
            if record.root.ended or record.status != "running":
                raise not_at_work(record.id)
            return change(given)

        async def on_its_loop() -> T:
            async with self.session.journal.exclusive():
                return checked()

        if self.is_on_this_loop():
            return checked()
        return asyncio.run_coroutine_threadsafe(on_its_loop(), self.session.scheduler.loop).result()
