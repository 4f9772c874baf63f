"""A case's `judge`: the checker of checklists, in a run of its own so that it is budgeted."""

from collections.abc import Sequence

from retinue.core.events import Briefed
from retinue.core.record import RunRecord
from retinue.core.views import answer_of
from retinue.engine.prompts.room import current_window
from retinue.engine.runs.in_process import InProcess
from retinue.engine.runs.runner import Runner
from retinue.engine.runtime.budget import OverBudget
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.session import Session
from retinue.engine.steps.checklist import calls_under, judge


class Judging(InProcess):
    """The run's `data` lists the criteria that are not met, each with why."""

    def __init__(self, runner: Runner, judged: RunRecord, criteria: Sequence[str]) -> None:
        super().__init__(runner.roster, runner.store)
        self._judged, self._criteria = judged, list(criteria)

    async def prepare(self) -> None:
        return

    async def work(self, session: Session) -> None:
        root, judged = session.record.root, self._judged
        said = answer_of(judged) or "\n".join(asked.text for asked in judged.open_questions())
        try:
            session.journal.add(
                Briefed(briefings={}, window=await current_window(session.view, root)), root
            )
            unmet = await judge(session.step(root), calls_under(judged.root), self._criteria, said)
        except OverBudget as limit:
            return session.scheduler.halt(limit)
        except TaskEnded as ended:
            return session.step(root).finish(ended.status, error=str(ended))
        return session.step(root).finish(
            "done", result="\n".join(unmet) or "All are met.", data=unmet
        )
