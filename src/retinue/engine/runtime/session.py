"""A run at work in this process. It puts the run's parts together, and closes them."""

import asyncio
from collections.abc import Sequence
from typing import Any

from retinue.core.caller import Caller
from retinue.core.events import QuestionAnswered, RunEnded
from retinue.core.outcome import outcome_of
from retinue.core.run import RunSummary
from retinue.core.task_record import TaskRecord
from retinue.engine.runtime.budget import Budget
from retinue.engine.runtime.dependencies import Dependencies, caller_of
from retinue.engine.runtime.open_questions import OpenQuestions
from retinue.engine.runtime.resources import RunResources
from retinue.engine.runtime.scheduler import Scheduler
from retinue.engine.runtime.step import Step
from retinue.engine.runtime.view import RunView
from retinue.engine.wiring.roster import Roster
from retinue.storage.blobs import Blobs
from retinue.storage.journal import Journal


class Session:
    def __init__(
        self,
        roster: Roster,
        journal: Journal,
        blobs: Blobs,
        earlier: Sequence[RunSummary] = (),
        outer: Step | None = None,
        deps: Any = None,
    ) -> None:
        """`earlier` are the thread's earlier runs. `outer` is for a team inside another team."""
        self.journal, self.record, self.outer = journal, journal.record, outer
        self.view = view = RunView(roster, self.record, earlier, outer.view if outer else None)
        self.scheduler = Scheduler(journal, view.max_agents, view.limits.deadline)
        self.open_questions = OpenQuestions(journal, lambda: self.scheduler.slots.are_in_use)
        self.budget = Budget(view.limits, journal)
        made = Dependencies(deps, roster.settings.deps, self.caller)
        self.resources = RunResources(
            self.record, blobs, roster.memory(), roster.store_for_tools(), made
        )

    def caller(self) -> Caller:
        return caller_of(self.record, self.view.roster.shared_keys)

    def add_answer(self, answer: QuestionAnswered) -> None:
        """Journal an answer. One that a guard did not pass stops its task, and answers nothing."""
        task = self.record.tasks[self.record.questions[answer.question].question.task]
        if stop := answer.stop:
            self.step(task).finish("stopped", error=stop.reason, result=stop.answer)
        else:
            self.journal.add(answer, task)

    def step(self, task: TaskRecord) -> Step:
        return Step(
            task, self.view, self.journal, self.scheduler, self.budget, self.resources, self.outer
        )

    async def finish_added(self) -> None:
        while not self.record.root.ended and (busy := self.scheduler.unfinished_added()):
            await asyncio.gather(*busy)

    async def close(self, error: BaseException | None) -> None:
        """Record how the run came to rest. `error` is what interrupted it, if anything did."""
        root = self.record.root
        try:
            if not error:
                await self.finish_added()
        except BaseException as interruption:
            error = interruption
            raise
        finally:
            await self.scheduler.close()
            await self.resources.close()
            async with self.journal.exclusive():
                # A suspended run stays open, as after a crash, for the next process to take up.
                is_over = root.ended or not self.scheduler.suspended
                if is_over and (ending := outcome_of(self.record, error)):
                    self.journal.add(RunEnded(status=ending[0], reason=ending[1]))
            await self.journal.commit()
