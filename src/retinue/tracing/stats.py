"""Metrics for each agent and for the team, over one run or many, and what they suggest."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from retinue.core.events import Event
from retinue.core.frames import data_frame
from retinue.core.text import count, one_line
from retinue.tracing.figures import RunFigures, UsageTally
from retinue.tracing.timeline import Timeline

_NOTABLE_SHARE = 0.1


class Stats:
    """Metrics over one run or many.

    An agent's latency is how long it held a task, and the team's is how long a run was active.
    """

    def __init__(self, runs: Iterable[RunFigures]) -> None:
        team, agents, users = (
            UsageTally(),
            defaultdict[str, UsageTally](UsageTally),
            dict[str, UsageTally](),
        )
        self._routed, self._passed_on = Counter[str](), Counter[tuple[str, str]]()
        self._tool_errors, self._tool_calls = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        tiers, statuses, path = Counter[str](), Counter[str](), list[str]()
        for run in runs:
            team.merge(run.team)
            for name, tally in run.agents.items():
                agents[name].merge(tally)
            if run.user:
                users.setdefault(run.user, UsageTally()).merge(run.team)
            if run.route:
                self._routed[run.route.agent] += 1
                self._passed_on[run.route.agent, run.passed_on_to] += bool(run.passed_on_to)
            self._tool_calls.update(run.tool_calls)
            self._tool_errors.update(run.tool_errors)
            tiers[run.route.by if run.route else "unrouted"] += 1
            statuses[run.status] += 1
            path = run.critical_path
        total = statuses.total()
        self.agents = {name: tally.row() for name, tally in agents.items()}
        """For each agent, its tasks, failures, handoffs, times, tokens and cost."""
        self.team = {"runs": total, "statuses": dict(statuses), **team.row()}
        """The same for the whole team, with the number of runs of each status."""
        self.users = {name: {"runs": len(t.latencies), **t.usage()} for name, t in users.items()}
        """Runs, usage and cost for each user. One of a server's token is named OWNER/USER."""
        self.tiers = {tier: routes / total for tier, routes in tiers.most_common()}
        """The share of the runs that each tier of routing decided."""
        self.findings = [*self._findings(), *(_path_finding(path) if total == 1 else ())]
        """What is notable in the figures, as sentences."""

    @classmethod
    def of(cls, journals: Iterable[Sequence[Event]]) -> "Stats":
        """Return the metrics of the runs whose `journals` these are."""
        return cls(RunFigures(Timeline(journal)) for journal in journals)

    def as_dict(self) -> dict[str, Any]:
        """Return the figures as `retinue stats --json` prints them."""
        return {key: getattr(self, key) for key in ("team", "agents", "users", "tiers", "findings")}

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each agent."""
        return data_frame([{"agent": name, **row} for name, row in self.agents.items()], "agent")

    def _findings(self) -> Iterable[str]:
        for (agent, to), times in self._passed_on.most_common(5):
            if (share := times / self._routed[agent]) >= _NOTABLE_SHARE:
                of = f"{times} of {self._routed[agent]}"
                yield f"{share:.0%} of what is routed to {agent} is handed on to {to} ({of})."
        for agent, row in sorted(self.agents.items(), key=lambda item: -item[1]["failures"])[:5]:
            if row["failures"]:
                yield f"{agent} did not finish {row['failures']} of {count(row['tasks'], 'task')}."
        for (agent, tool), errors in self._tool_errors.most_common(5):
            if errors / (calls := self._tool_calls[agent, tool]) >= _NOTABLE_SHARE:
                yield f"{agent} got an error from {errors} of {count(calls, f'{tool} call')}."
        tokens = Counter(
            {n: row["input_tokens"] + row["output_tokens"] for n, row in self.agents.items()}
        )
        for agent, used in tokens.most_common(1):
            if len(+tokens) > 2 and used > tokens.total() / 2:
                yield f"{agent} used {used / tokens.total():.0%} of all tokens."


def _path_finding(path: Sequence[str]) -> list[str]:
    if not path:
        return []
    names = path[0] if len(path) == 1 else f"{one_line(', '.join(path[:-1]), 300)} and {path[-1]}"
    return [f"The critical path ran through {names}."]
