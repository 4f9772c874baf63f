"""One run's figures, in a form that is small to keep and quick to add to those of others."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from retinue.core.names import SUPERVISOR
from retinue.core.task_record import TaskRecord
from retinue.tracing.timeline import Timeline

_USAGE = ("model_calls", "input_tokens", "output_tokens", "cached_tokens")


@dataclass
class UsageTally:
    latencies: list[float] = field(default_factory=list)
    totals: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, amounts: Mapping[str, float]) -> None:
        for name, amount in amounts.items():
            self.totals[name] += amount

    def merge(self, other: "UsageTally") -> None:
        self.latencies += other.latencies
        self.add(other.totals)

    def usage(self) -> dict[str, Any]:
        counts = {name: int(self.totals[name]) for name in _USAGE}
        return {**counts, "cost": None if self.totals["unpriced"] else self.totals["cost"]}

    def row(self) -> dict[str, Any]:
        totals, ordered = self.totals, sorted(self.latencies)
        return {
            **{name: int(totals[name]) for name in ("tasks", "failures", "handoffs")},
            "handoffs_per_task": totals["handoffs"] / (totals["tasks"] or 1),
            **{f"p{rank}_seconds": _percentile(ordered, rank) for rank in (50, 95, 99)},
            "working_seconds": totals["working"],
            "waiting_seconds": totals["waiting"],
            **self.usage(),
        }


class RunFigures:
    def __init__(self, timeline: Timeline) -> None:
        record, counts = timeline.record, timeline.counts
        self.status, self.route = record.status, record.route
        user = record.started.user
        self.user = user and "/".join(filter(None, [record.started.owner, user]))
        self.passed_on_to = next((h.to for h in record.root.handoffs if h.agent != SUPERVISOR), "")
        self.tool_calls, self.tool_errors = counts.tool_calls.copy(), counts.tool_errors.copy()
        self.critical_path = [task.id for task in timeline.critical_path()]
        self.agents = defaultdict[str, UsageTally](UsageTally)
        for task in record.tasks.values():
            self._add_task(task, timeline)
        for agent, amounts in counts.by_agent.items():
            self.agents[agent].add(amounts)
        self.team = UsageTally([record.active_seconds])
        for tally in self.agents.values():
            self.team.add(tally.totals)
        self.team.totals["tasks"] = len(record.tasks)

    def _add_task(self, task: TaskRecord, timeline: Timeline) -> None:
        held: dict[str, float] = {}
        for stretch in timeline.spans[task.id].stretches:
            seconds = timeline.end_of(stretch) - stretch.start
            held[stretch.agent] = held.get(stretch.agent, 0) + seconds
            state = "working" if stretch.status == "running" else "waiting"
            self.agents[stretch.agent].totals[state] += seconds
        for agent, seconds in held.items():
            self.agents[agent].latencies.append(seconds)
            self.agents[agent].totals["tasks"] += 1
        self.agents[task.agent].totals["failures"] += has_failed(task)


def has_failed(task: TaskRecord) -> bool:
    """Whether it ended badly for a reason of its own, and not only because its run ended."""
    return task.status == "failed" or (task.status == "stopped" and not task.suspended)


def _percentile(ordered: list[float], rank: int) -> float:
    return ordered[math.ceil(len(ordered) * rank / 100) - 1] if ordered else 0.0
