"""What one step of a task may touch."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

from retinue.core import events
from retinue.core.limits import MAX_PROGRESS_CHARS
from retinue.core.run import Question, TaskStatus
from retinue.core.task_record import CallRecord, TaskRecord
from retinue.core.text import as_json, clip, spelled_out
from retinue.core.threads import set_timeout
from retinue.engine.runtime.budget import Budget
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.resources import RunResources
from retinue.engine.runtime.scheduler import Scheduler
from retinue.engine.runtime.view import RunView
from retinue.engine.wiring.member import Member
from retinue.storage.journal import Journal
from retinue.toolkit.tool import Services, ToolContext
from retinue.toolkit.values import as_storable
from retinue.toolkit.workspace import NestedWorkspace, Workspace, refused_paths


@dataclass(slots=True)
class Step:
    """A task, with the parts of its run that work on it needs. What it journals is the task's."""

    task: TaskRecord
    view: RunView
    journal: Journal
    scheduler: Scheduler
    budget: Budget
    resources: RunResources
    outer: "Step | None"
    """The step of another team's run that this run works for."""

    @property
    def member(self) -> Member:
        """The agent that holds the task."""
        return self.view.agents[self.task.agent]

    @property
    def outermost(self) -> "Step":
        """The step of the top-level run: this one, unless its team works inside another."""
        return self.outer.outermost if self.outer else self

    def add(self, event: events.Event) -> None:
        self.journal.add(event, self.task)

    async def add_to_outermost(self, event: events.Event) -> None:
        """Journal an event in the top-level run, which may be on another event loop."""
        outermost = self.outermost

        async def add() -> None:
            outermost.add(event)

        await outermost.scheduler.on_its_loop(add())

    def tell(self, kind: events.Notice, text: str) -> None:
        """Say something to the task's agent, in its next prompt."""
        self.add(events.Told(kind=kind, text=text))

    def ask(
        self,
        text: str,
        call: CallRecord | None = None,
        options: list[str] | None = None,
        server: str | None = None,
        interrupts: Literal["tool", "middleware"] | None = None,
        **more: Any,
    ) -> str:
        """Put a question to the user, and return its id. `more` are fields of the `Question`."""
        id, task = f"q{len(self.view.record.questions) + 1}", self.task
        if more.get("kind") == "approval":  # whoever approves must see the call as it is
            text = spelled_out(text)
        question = Question(id=id, task=task.id, agent=task.agent, text=text, **more)
        call_id = call.id if call else None
        self.add(
            events.QuestionAsked(
                question=question,
                call=call_id,
                options=options,
                server=server,
                interrupts=interrupts,
            )
        )
        return id

    def token_stream(self) -> Callable[[str], None]:
        """What gives the run's listeners the pieces of one reply as it is written."""
        run, written = self.view.record.id, 0

        def write(text: str) -> None:
            nonlocal written
            token = events.Token(text=text, offset=written, run=run, time=time.time())
            written += len(text)
            self.journal.announce(self.task.stamped(token))

        return write

    def report(self, data: Any, name: str | None = None) -> None:
        """Give the outermost run's listeners a tool's progress. Any thread may call it."""
        step, plain = self.outermost, as_storable(data)
        data = step.journal.redactor.scrub(plain)
        if len(text := as_json(data)) > MAX_PROGRESS_CHARS:
            data = clip(text, MAX_PROGRESS_CHARS)
        progress = events.Progress(data=data, name=name, run=step.view.record.id, time=time.time())
        with suppress(RuntimeError):  # a tool that was abandoned may outlive the loop
            step.scheduler.loop.call_soon_threadsafe(
                step.journal.announce, step.task.stamped(progress)
            )

    def workspace(self, *, approved: bool = False) -> Workspace:
        """The files that the task may use. Earlier refusals do not bind an `approved` call."""
        agent, view = self.member.agent, self.view
        refused = () if approved else refused_paths(asked.question for asked in view.refusals())
        grants = agent.reads, agent.writes, self.journal.exclusive, refused
        own = (view.record, self.task, self.resources.blobs, self.add, *grants)
        if not self.outer:
            return Workspace(*own)
        # The outer run's refusals are already among this run's.
        return NestedWorkspace(*own, self.outer.workspace(approved=True), self.outer.scheduler.loop)

    async def tool_context(self, call: str = "", *, approved: bool = False) -> ToolContext:
        workspace, started = self.workspace(approved=approved), self.view.record.started
        kept = self.resources.of_tools(self.task)
        return ToolContext(
            run=started.run,
            task=self.task.id,
            agent=self.task.agent,
            text=self.task.brief,
            files=workspace.paths(),
            call=call,
            offered=Services(workspace, kept, self.view.roster.settings),
        )

    def mark_queued(self, queued: bool) -> None:
        """Show the task as waiting behind a limit on concurrency or rate. It keeps its slot."""
        self.scheduler.set_status(self.task, "waiting" if queued else "running")

    def release(self) -> None:
        """Keep nothing of the task here, since its next step may be taken in another process."""
        task = self.task
        self.resources.close_tools(task)
        self.resources.last_prompts.pop(task.id, None)
        self.scheduler.release(task, "waiting" if task.status == "running" else None)

    def finish(self, status: TaskStatus, **outcome: Any) -> None:
        """End the task. `outcome` is its `result`, `data` or `error`."""
        task = self.task
        if not task.is_cancelled:
            self.add(events.TaskChanged(status=status, **outcome))
        for unread in task.inbox:
            if unread.task and not self.view.record.tasks[unread.task].ended:
                text = f"Your message to {task.id} was not read: that task has ended."
                self.journal.add(events.MessageSent(task=task.id, to=unread.task, text=text))
        self.scheduler.queue_dependents(task)
        self.release()

    @asynccontextmanager
    async def clock(self) -> AsyncIterator[None]:
        """Count the time inside towards the task's `timeout`."""
        embedded = any(model.embedded for model in self.member.models)
        allowed = self.view.orchestration.timeout_for(embedded=embedded)
        try:
            async with asyncio.timeout(None) as timer:
                set_timeout(
                    timer, allowed and self.scheduler.loop.time() + allowed - self.task.worked
                )
                yield
        except TimeoutError:
            if not timer.expired():
                raise
            raise TaskEnded(
                "stopped", f"timed out: it reached its timeout of {allowed:g} s"
            ) from None
