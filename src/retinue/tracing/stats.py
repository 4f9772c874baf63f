"""Metrics for each agent and for the team, over one run or many, and what they suggest."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from retinue.core import events
from retinue.core.frames import data_frame
from retinue.core.names import SUPERVISOR
from retinue.core.run import Usage
from retinue.core.text import count, one_line
from retinue.tracing.timeline import Timeline

_NOTABLE_SHARE = 0.1
_USAGE = ("model_calls", "input_tokens", "output_tokens", "cached_tokens")


@dataclass
class _Tally:
    latencies: list[float] = field(default_factory=list)
    totals: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def add_run(self, used: Usage) -> None:
        unpriced = used.cost is None and used.model_calls > 0
        amounts = {**used.model_dump(include={*_USAGE}), "cost": used.cost or 0}
        for name, amount in {**amounts, "runs": 1, "unpriced": unpriced}.items():
            self.totals[name] += amount

    def usage(self) -> dict[str, Any]:
        counts = {name: int(self.totals[name]) for name in ("runs", *_USAGE)}
        return {**counts, "cost": None if self.totals["unpriced"] else self.totals["cost"]}

    def row(self) -> dict[str, Any]:
        totals, ordered = self.totals, sorted(self.latencies)
        counted = ("tasks", "failures", "handoffs", *_USAGE)
        return {
            **{name: int(totals[name]) for name in counted},
            "handoffs_per_task": totals["handoffs"] / (totals["tasks"] or 1),
            **{f"p{rank}_seconds": _percentile(ordered, rank) for rank in (50, 95, 99)},
            "working_seconds": totals["working"],
            "waiting_seconds": totals["waiting"],
            "cost": None if totals["unpriced"] else totals["cost"],
        }


class Stats:
    """`team` and each of `agents` are rows of figures; `findings` puts the notable in words.

    An agent's latency is how long it held a task, and the team's is how long a run was active.
    """

    def __init__(self, timelines: Iterable[Timeline]) -> None:
        self._agents: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._team = _Tally()
        self._users: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._routed: Counter[str] = Counter()
        self._passed_on: Counter[tuple[str, str]] = Counter()
        self._tool_errors: Counter[tuple[str, str]] = Counter()
        self._tool_calls: Counter[tuple[str, str]] = Counter()
        tiers, statuses, path = Counter[str](), Counter[str](), list[str]()
        for timeline in timelines:
            self._count(timeline)
            tiers[timeline.record.route.by if timeline.record.route else "unrouted"] += 1
            statuses[timeline.record.status] += 1
            path = [task.id for task in timeline.critical_path()]
        runs = statuses.total()
        self.agents = {name: tally.row() for name, tally in self._agents.items()}
        self.team = {"runs": runs, "statuses": dict(statuses), **self._team.row()}
        self.users = {name: tally.usage() for name, tally in self._users.items()}
        """Runs, usage and cost for each user. One of a server's token is named OWNER/USER."""
        self.tiers = {tier: routes / runs for tier, routes in tiers.most_common()}
        self.findings = [*self._findings(), *(_path_finding(path) if runs == 1 else ())]

    def as_dict(self) -> dict[str, Any]:
        """Return the figures as `retinue stats --json` prints them."""
        return {key: getattr(self, key) for key in ("team", "agents", "users", "tiers", "findings")}

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each agent."""
        return data_frame([{"agent": name, **row} for name, row in self.agents.items()], "agent")

    def _add(self, agent: str, **amounts: float) -> None:
        for name, amount in amounts.items():
            self._agents[agent].totals[name] += amount
            self._team.totals[name] += amount

    def _count(self, timeline: Timeline) -> None:
        record = timeline.record
        self._team.latencies.append(record.active_seconds)
        if user := record.started.user:
            self._users["/".join(filter(None, [record.started.owner, user]))].add_run(record.usage)
        for id, span in timeline.spans.items():
            task, held = record.tasks[id], defaultdict[str, float](float)
            for stretch in span.stretches:
                agent, seconds = stretch.agent, stretch.end - stretch.start
                held[agent] += seconds
                self._add(
                    agent, **{"working" if stretch.status == "running" else "waiting": seconds}
                )
            for agent, seconds in held.items():
                self._agents[agent].latencies.append(seconds)
                self._agents[agent].totals["tasks"] += 1
            self._team.totals["tasks"] += 1
            self._add(
                task.agent,
                failures=task.status == "failed"
                or (task.status == "stopped" and not task.suspended),
            )
        for event in timeline.journal:
            self._count_event(event)
        if record.route:
            self._routed[record.route.agent] += 1
            onward = [h.to for h in record.root.handoffs if h.agent != SUPERVISOR]
            self._passed_on.update((record.route.agent, to) for to in onward[:1])

    def _count_event(self, event: events.Event) -> None:
        agent = event.agent or ""
        match event:
            case (events.ModelReplied() as reply) | events.ModelFailed(
                billed=events.ModelReplied() as reply
            ):
                used = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
                used["cached_tokens"] = reply.cached_tokens or 0
                self._add(
                    agent, model_calls=1, cost=reply.cost or 0, unpriced=reply.cost is None, **used
                )
            case events.HandedOff() if agent != SUPERVISOR:  # the supervisor's are routes
                self._add(agent, handoffs=1)
            case events.ToolFinished():
                self._tool_calls[agent, event.tool] += 1
                self._tool_errors[agent, event.tool] += event.fault not in (None, "refused")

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


def _percentile(ordered: Sequence[float], rank: int) -> float:
    return ordered[math.ceil(len(ordered) * rank / 100) - 1] if ordered else 0.0
