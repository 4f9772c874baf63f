"""Deciding when a run's tasks may work: their slots, their needs, and the run's deadline."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from retinue.core.events import RunHalted, TaskChanged
from retinue.core.outcome import CANCELLED
from retinue.core.pace import Stagger
from retinue.core.run import TaskStatus
from retinue.core.task_record import TaskRecord
from retinue.core.threads import set_timeout
from retinue.engine.runtime.budget import OverBudget, reached
from retinue.engine.runtime.slots import Slots
from retinue.engine.wiring.member import Workload
from retinue.storage.journal import Journal

T = TypeVar("T")


class Scheduler:
    def __init__(self, journal: Journal, max_agents: int, seconds_allowed: float | None) -> None:
        self._journal, self._record = journal, journal.record
        self.slots, self._seconds_allowed = Slots(max_agents), seconds_allowed
        self.stagger = Stagger(max_agents)
        self._workloads: dict[TaskRecord, Workload] = {}
        self._timers: dict[TaskRecord, asyncio.Timeout] = {}
        self.loop = asyncio.get_running_loop()
        spent = self._record.active_seconds + max(0, time.time() - self._record.last_time)
        self.deadline = seconds_allowed and self.loop.time() + seconds_allowed - spent
        self.settled: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        """An event for each subtask, which is set once it has ended or must wait for a person."""
        self.added: dict[str, asyncio.Task[Any]] = {}
        """The work on the tasks that were added from Python while the run was at work."""
        self.suspended = False
        """Whether this process is stopping, and leaves the run open for another."""
        self.is_closing = False
        """Whether the run is coming to rest here, and takes no more signals."""
        journal.on_signal = lambda _: self._interrupt(t for t in self._timers if t.is_cancelled)

    async def start(self, task: TaskRecord) -> None:
        """Wait until the task has a slot."""
        await self.slots.claim(task)
        if not self._record.halted:
            self.set_status(task, "running")

    def release(self, task: TaskRecord, status: TaskStatus | None = None) -> None:
        """Give up the task's slot, while it waits or for good."""
        if status:
            self.set_status(task, status)
        self.count_load(task, None)
        self.slots.release(task)

    def queue_dependents(self, task: TaskRecord) -> None:
        """Queue the work that the task's end frees, so that its rank counts for the task's slot."""
        for dependent in task.dependents:
            is_sent = dependent.id in self.settled and not dependent.ended
            if is_sent and all(need.status == "done" for need in dependent.needs):
                self.slots.claim(dependent)

    def set_status(self, task: TaskRecord, status: TaskStatus) -> None:
        if task.status != status and not task.is_cancelled:
            self._journal.add(TaskChanged(status=status), task)

    def count_load(self, task: TaskRecord, workload: Workload | None) -> None:
        """Count the task towards this agent's load, and no longer towards any other's."""
        if before := self._workloads.pop(task, None):
            before.tasks.discard(task)
        if workload:
            self._workloads[task] = workload
            workload.tasks.add(task)

    def halt(self, limit: OverBudget) -> None:
        """Let no task of the run begin another step."""
        if not self._record.halted:
            self._journal.add(RunHalted(reason=str(limit)))

    def cancel(self) -> None:
        """Halt the run, and stop the steps that are being taken."""
        self.halt(OverBudget(CANCELLED))
        self._interrupt(self._timers)

    def _interrupt(self, tasks: Iterable[TaskRecord]) -> None:
        for timer in map(self._timers.__getitem__, tasks):
            if not timer.expired():
                timer.reschedule(0)

    @asynccontextmanager
    async def until_deadline(self, task: TaskRecord) -> AsyncIterator[None]:
        """Stop the task's work inside at a cancel, or halt the run once its deadline comes."""
        if self.is_past_deadline():
            self.halt_for_deadline()
        try:
            async with asyncio.timeout(None) as timer:
                set_timeout(timer, self.deadline)
                self._timers[task] = timer
                yield
        except TimeoutError:
            if not timer.expired():
                raise
            if not (self._record.halted or task.is_cancelled):
                self.halt_for_deadline()
        finally:
            self._timers.pop(task, None)

    def stop_waiting_for(self, tasks: Iterable[TaskRecord]) -> None:
        """Let nothing wait for these tasks, nor for those that cannot end before them."""
        blocked = list(tasks)
        for task in blocked:
            if not self.settled[task.id].is_set():
                self.settled[task.id].set()
                blocked += filter(None, [task.parent, *task.dependents])

    async def on_its_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """Await work on the run from any loop. A graph's blocking nodes have loops of their own."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    def is_past_deadline(self) -> bool:
        return bool(self.deadline and self.loop.time() >= self.deadline)

    def halt_for_deadline(self) -> None:
        self.halt(reached("deadline", f"{self._seconds_allowed:g} s"))

    def unfinished_added(self) -> list[asyncio.Task[Any]]:
        return [work for work in self.added.values() if not work.done()]

    async def close(self) -> None:
        """Cancel the added work that is left, and take the run's tasks off their agents' loads."""
        self.is_closing = True
        for work in self.unfinished_added():
            work.cancel()
        await asyncio.gather(*self.added.values(), return_exceptions=True)
        for task in list(self._workloads):
            self.count_load(task, None)
