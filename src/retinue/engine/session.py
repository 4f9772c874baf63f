"""A run at work in this process: its journal, and what its tasks share while they run."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from retinue.core import events
from retinue.core.outcome import outcome_of
from retinue.core.run import Question, RunSummary, TaskStatus
from retinue.core.situation import Exchange
from retinue.core.task_record import CallRecord, QuestionRecord, TaskRecord
from retinue.engine.budget import Budget, OverBudget, reached
from retinue.engine.equipment import Equipment
from retinue.engine.nesting import Outer
from retinue.engine.slots import Slots
from retinue.engine.staff import Staff
from retinue.engine.wiring.member import Member, Workload
from retinue.engine.wiring.roster import Roster
from retinue.storage.blobs import Blobs
from retinue.storage.journal import Journal
from retinue.toolkit.tool import Services, ToolContext
from retinue.toolkit.workspace import NestedWorkspace, Workspace, refused_paths
from retinue.tracing.prompts import Recorded


class TaskEnded(Exception):
    """The task cannot go on. Its siblings do."""

    def __init__(self, status: TaskStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Session:
    def __init__(
        self, roster: Roster, journal: Journal, blobs: Blobs, earlier: Sequence[RunSummary] = ()
    ) -> None:
        self.roster, self.journal, self.blobs = roster, journal, blobs
        self.record = record = journal.record
        self.history = record.started.history or [
            Exchange(run.request, run.answer or f"(No answer: that run is {run.status}.)")
            for run in earlier
        ]
        recaps = [(n + run.recap[0], run.recap[1]) for n, run in enumerate(earlier) if run.recap]
        self._earlier_recap = recaps[-1] if recaps else (0, "")
        self.orchestration = roster.settings.orchestration
        limits = roster.settings.limits
        self.limits = replace(limits, **record.limits) if record.limits else limits
        self.staff = Staff(roster, record)
        self.budget = Budget(self.limits, journal)
        self.slots = Slots(self.orchestration.max_agents)
        self.memory = roster.memory()
        self.equipment = Equipment(record)
        self.board: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        """Set for a subtask once it has ended or stepped aside."""
        self.side_work: dict[str, asyncio.Task[Any]] = {}
        """The tasks that were added from Python while the run was at work."""
        self.last_prompts: dict[str, Recorded] = {}
        self.summarising = asyncio.Lock()
        self.streams_tokens = self.suspended = False
        self.hosted = False
        """Whether Studio or a user's graph runs it, rather than `Team.run`."""
        self.outer: Outer | None = None
        """The task of another team's run that this run works for."""
        self.loop = asyncio.get_running_loop()
        allowed = self.limits.deadline
        spent = record.active_seconds + max(0, time.time() - record.last_time)
        self.deadline = allowed and self.loop.time() + allowed - spent
        self._working: dict[str, Workload] = {}

    @property
    def recap(self) -> tuple[int, str]:
        """How many of the thread's first exchanges are summarised, and the summary."""
        own = self.record.recap
        covers, text = (len(self.history) + own.covers, own.text) if own else self._earlier_recap
        return max(0, covers), text

    def add(self, task: TaskRecord, event: events.Event) -> None:
        """Journal an event of the task's."""
        self.journal.add(self._stamped(task, event))

    def tell(self, task: TaskRecord, kind: events.Notice, text: str) -> None:
        self.add(task, events.Told(kind=kind, text=text))

    def ask(
        self,
        task: TaskRecord,
        text: str,
        call: CallRecord | None = None,
        options: list[str] | None = None,
        server: str | None = None,
        **more: Any,
    ) -> str:
        id = f"q{len(self.record.questions) + 1}"
        question = Question(id=id, task=task.id, agent=task.agent, text=text, **more)
        call_id = call.id if call else None
        self.add(
            task,
            events.QuestionAsked(question=question, call=call_id, options=options, server=server),
        )
        return id

    def halt(self, limit: OverBudget) -> None:
        if not self.record.halted:
            self.journal.add(events.RunHalted(reason=str(limit)))

    def check_deadline(self) -> None:
        if self.deadline and self.loop.time() >= self.deadline:
            self.halt(self.out_of_time())

    def out_of_time(self) -> OverBudget:
        return reached("deadline", f"{self.limits.deadline:g} s")

    def stream(self, task: TaskRecord, text: str) -> None:
        token = events.Token(text=text, run=self.record.id, time=time.time())
        self.journal.announce(self._stamped(task, token))

    def refusals(self) -> list[QuestionRecord]:
        """The approvals that were refused in this run, or in a run that this one is part of."""
        return [*(self.outer.session.refusals() if self.outer else ()), *self.record.refusals]

    def workspace(self, task: TaskRecord, *, approved: bool = False) -> Workspace:
        """With `approved`, for a call that a person approved, whatever they refused before."""
        agent = self.staff[task.agent].agent
        refused = () if approved else refused_paths(asked.question for asked in self.refusals())
        add, exclusive = partial(self.add, task), self.journal.exclusive
        own = (self.record, task, self.blobs, add, agent.reads, agent.writes, exclusive, refused)
        if not self.outer:
            return Workspace(*own)
        outside = self.outer.session  # its refusals are among this run's
        return NestedWorkspace(
            *own, outside.workspace(self.outer.task, approved=True), outside.loop
        )

    async def tool_context(
        self, task: TaskRecord, call: str = "", *, approved: bool = False
    ) -> ToolContext:
        workspace, started = self.workspace(task, approved=approved), self.record.started
        return ToolContext(
            run=self.record.id,
            task=task.id,
            agent=task.agent,
            text=task.brief,
            files={path: await workspace.content_of(f) for path, f in workspace.files().items()},
            call=call,
            user=started.user,
            thread=started.thread,
            offered=Services(workspace, self.equipment.of(task), self.roster.settings),
        )

    async def start_work(self, task: TaskRecord) -> None:
        await self.slots.claim(task)
        if not self.record.halted:
            self._set_status(task, "running")

    def mark_queued(self, task: TaskRecord, queued: bool) -> None:
        """Time behind a limit on concurrency or rate is waiting, though the task keeps its slot."""
        self._set_status(task, "waiting" if queued else "running")

    def count_towards_load(self, task: TaskRecord, member: Member | None) -> None:
        if before := self._working.pop(task.id, None):
            before.tasks.discard(task)
        if member:
            self._working[task.id] = member.workload
            member.workload.tasks.add(task)

    def rest(self, task: TaskRecord, status: TaskStatus | None = None) -> None:
        """Give up the task's slot, while it waits or for good."""
        if status:
            self._set_status(task, status)
        self.count_towards_load(task, None)
        self.slots.release(task)

    def put_down(self, task: TaskRecord) -> None:
        """Keep nothing of the task here, since its next step may be taken in another process."""
        self.equipment.put_away(task)
        self.last_prompts.pop(task.id, None)
        self.rest(task, "waiting" if task.status == "running" else None)

    def finish(self, task: TaskRecord, status: TaskStatus, **outcome: Any) -> None:
        self.add(task, events.TaskChanged(status=status, **outcome))
        for unread in task.inbox:
            if unread.task and not self.record.tasks[unread.task].ended:
                text = f"Your message to {task.id} was not read: that task has ended."
                self.journal.add(events.MessageSent(task=task.id, to=unread.task, text=text))
        # Work that this frees joins the queue first, so that its rank counts for this slot.
        for dependent in task.dependents:
            if dependent.id in self.board and all(n.status == "done" for n in dependent.needs):
                self.slots.claim(dependent)
        self.put_down(task)

    @asynccontextmanager
    async def clock(self, task: TaskRecord) -> AsyncIterator[None]:
        """Count the time inside towards the task's `timeout`."""
        embedded = any(model.embedded for model in self.staff[task.agent].models)
        allowed = self.orchestration.timeout_for(embedded=embedded)
        try:
            async with asyncio.timeout(allowed and allowed - task.worked) as timer:
                yield
        except TimeoutError:
            if not timer.expired():
                raise
            raise TaskEnded(
                "stopped", f"timed out: it reached its timeout of {allowed:g} s"
            ) from None

    async def close(self, error: BaseException | None) -> None:
        """Record how the run came to rest."""
        root = self.record.root
        try:
            while not error and not root.ended and (busy := self._busy_side_work()):
                await asyncio.gather(*busy)
        except BaseException as interruption:
            error = interruption
            raise
        finally:
            for work in self._busy_side_work():
                work.cancel()
            await asyncio.gather(*self.side_work.values(), return_exceptions=True)
            await self.equipment.put_all_away()
            for id in list(self._working):
                self.count_towards_load(self.record.tasks[id], None)
            async with self.journal.exclusive():
                # A suspended run stays open, as after a crash, for the next process to take up.
                is_over = root.ended or not self.suspended
                if is_over and (ending := outcome_of(self.record, error)):
                    self.journal.add(events.RunEnded(status=ending[0], reason=ending[1]))
            await self.journal.commit()

    def _set_status(self, task: TaskRecord, status: TaskStatus) -> None:
        if task.status != status:
            self.add(task, events.TaskChanged(status=status))

    def _busy_side_work(self) -> list[asyncio.Task[Any]]:
        return [work for work in self.side_work.values() if not work.done()]

    def _stamped(self, task: TaskRecord, event: events.Event) -> events.Event:
        event.task, event.agent, event.parent = task.id, task.agent, task.created.parent
        return event
