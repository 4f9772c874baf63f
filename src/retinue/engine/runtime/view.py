"""What can be read of a run that is at work. Prompts and tool schemas need nothing more."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from retinue.core.record import RunRecord
from retinue.core.run import RunSummary
from retinue.core.situation import EarlierCall, Work
from retinue.core.task_record import QuestionRecord
from retinue.engine.runtime.agents import RunAgents
from retinue.engine.wiring.roster import Roster


class RunView:
    """A run's record, together with its team, its limits and its thread's earlier exchanges."""

    def __init__(
        self,
        roster: Roster,
        record: RunRecord,
        earlier: Sequence[RunSummary] = (),
        outer: "RunView | None" = None,
    ) -> None:
        self.roster, self.record = roster, record
        self.outer = outer
        """The run of another team that this run works for."""
        self.agents = RunAgents(roster, record)
        self.orchestration = roster.settings.orchestration
        self.max_agents = record.concurrency or self.orchestration.max_agents
        limits = roster.settings.limits
        self.limits = replace(limits, **record.limits) if record.limits else limits
        self.history = record.started.history
        if not (self.history or record.started.has_own_history):
            self.history = [run.exchange for run in earlier]
        self.earlier_calls: dict[str, dict[int, list[EarlierCall]]] = {}
        """The earlier calls of each agent that has held the root task, by place in history."""
        self.attached: dict[tuple[str, ...], list[str]] = {}
        """The run's first files as a prompt names them, for each set of granted folders."""
        self.inner_work: dict[str, dict[str, Work]] = {}
        """The work inside each nested team that has held the root task, by the outer run's id."""
        self.instructions = record.started.instructions
        """What a host's system messages tell every agent."""
        placed: Iterable[tuple[int, RunSummary]] = enumerate(earlier)
        if record.started.has_own_history:
            runs = {run.id: run for run in earlier}
            placed = (
                (n, runs[each.run]) for n, each in enumerate(self.history) if each.run in runs
            )
        recaps = [(n + run.recap[0], run.recap[1]) for n, run in placed if run.recap]
        self.earlier_recap = recaps[-1] if recaps else (0, "")

    @property
    def recap(self) -> tuple[int, str]:
        """How many of the thread's first exchanges are summarised, and the summary."""
        own = self.record.recap
        covers, text = (len(self.history) + own.covers, own.text) if own else self.earlier_recap
        return max(0, covers), text

    def refusals(self) -> list[QuestionRecord]:
        """The approvals that were refused in this run, or in a run that this one is part of."""
        return [*(self.outer.refusals() if self.outer else ()), *self.record.refusals]
