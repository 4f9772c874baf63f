"""A run while it is at work in this process, and reaching into it from any thread."""

import asyncio
from contextlib import nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from retinue.core.errors import Conflict
from retinue.core.events import Event
from retinue.core.views import as_run
from retinue.engine.host.invocation import Invocation
from retinue.engine.runs.engine_protocol import Engine
from retinue.engine.runtime.due import can_advance
from retinue.engine.runtime.nesting import current_outer
from retinue.engine.runtime.session import Session
from retinue.engine.runtime.signals import listen_for_signals, take_signal
from retinue.tracing.exports import langsmith_settings
from retinue.tracing.notebook import shown_live

own_threads: ContextVar[frozenset[object]] = ContextVar("retinue_threads", default=frozenset())
"""The threads that the calling code works for, each with its store's home."""


class LiveRun:
    def __init__(self, engine: Engine, session: Session, deps: Any = None) -> None:
        """`deps` are the dependencies that the run was given, if any."""
        self.session, self.deps, self._engine = session, deps, engine
        self._cancelled = False
        self._take_on = partial(engine.take_on, session)
        self._work = asyncio.create_task(self._work_and_close())

    async def wait(self) -> None:
        """Wait until the run rests. Cancelling the caller cancels the run."""
        listening = asyncio.create_task(
            listen_for_signals(self.session, self._engine.store, self.cancel, self._take_on)
        )
        try:
            await self._work
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if not self._cancelled or (caller and caller.cancelling()):
                raise
        finally:
            listening.cancel()

    def cancel(self) -> None:
        """Cancel the run once. A second cancel would cut short the recording of the first."""
        if not self._cancelled:
            self._cancelled = True
            self.session.scheduler.loop.call_soon_threadsafe(self._work.cancel)

    def suspend(self) -> None:
        """Stop as a crash would, so that the run stays `running` for the next process."""
        self.session.scheduler.suspended |= not self._cancelled
        self.cancel()

    def take(self, signal: Event) -> Event:
        """Journal a signal at once, for a caller that blocks the run's own loop."""
        if self.session.scheduler.is_closing:
            raise Conflict(f"Run {self.session.record.id} is coming to rest. Try again after that.")
        return take_signal(self.session, signal, self._take_on)

    async def atake(self, signal: Event) -> Event | None:
        """Journal a signal from any loop. Returns None if the run is closing, and takes no more."""
        session = self.session

        async def take() -> Event | None:
            async with session.journal.exclusive():
                taken = None if session.scheduler.is_closing else self.take(signal)
            await session.journal.commit()
            return taken

        return None if session.scheduler.is_closing else await session.scheduler.on_its_loop(take())

    def is_on_this_loop(self) -> bool:
        try:
            return asyncio.get_running_loop() is self.session.scheduler.loop
        except RuntimeError:
            return False

    async def _work_and_close(self) -> None:
        # Called from a tool or a node, the run is still its own and no subgraph of theirs.
        var_child_runnable_config.set(None)
        current_outer.set(None)
        store, thread = self._engine.store, self.session.record.started.thread
        own_threads.set(own_threads.get() | {(store.home or store, thread)})
        session, settings = self.session, self.session.view.roster.settings
        progress = shown_live(lambda: as_run(session.record, session.view.roster.shared_keys))
        has_a_bar = session.record.started.trial or session.record.started.map
        async with Invocation(session), nullcontext() if has_a_bar else progress:
            with langsmith_settings(settings.tracing, session.journal.redactor.text):
                await self._work_until_rest()

    async def _work_until_rest(self) -> None:
        """Invoke the graph until the run rests. A question that stopped it may since be settled."""
        session, record = self.session, self.session.record
        while True:
            signals, session.open_questions.are_interrupting = len(record.requests), False
            await self._engine.work(session)
            await session.finish_added()
            if signals == len(record.requests) or not can_advance(record, record.root):
                session.scheduler.is_closing = True
                return
