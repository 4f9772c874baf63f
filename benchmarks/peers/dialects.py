"""How the scripted model routes and plans with each framework's own tools."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from teams.roles import BILLING, WORKER


class Call(NamedTuple):
    tool: str
    arguments: dict


@dataclass(frozen=True)
class Subtask:
    id: str
    seconds: float
    """How long the model takes over it."""
    needs: tuple[str, ...] = ()

    @property
    def brief(self) -> str:
        return f"Check record {self.id}."


def by_handoff(request: str) -> Call:
    return Call("handoff", {"agent": BILLING.name, "note": "A double charge"})


def by_transfer(request: str) -> Call:
    return Call(f"transfer_to_{BILLING.name}", {})


def by_agent_name(request: str) -> Call:
    return Call("transfer_to_agent", {"agent_name": BILLING.name})


def by_task(request: str) -> Call:
    return Call("task", {"subagent_type": BILLING.name, "description": request})


def by_coworker(request: str) -> Call:
    arguments = {"coworker": BILLING.name, "task": request, "context": "A double charge"}
    return Call("delegate_work_to_coworker", arguments)


# A planner gets the subtasks and the results that the lead has seen, and makes the next turn.


def as_data(plan: list[Subtask], seen: dict[str, str]) -> list[Call]:
    subtasks = [{"id": s.id, "agent": WORKER.name, "task": s.brief, "needs": s.needs} for s in plan]
    return [Call("delegate", {"subtasks": subtasks})]


def as_worker_calls(plan: list[Subtask], seen: dict[str, str]) -> list[Call]:
    return [Call(WORKER.name, {"input": brief}) for brief in _next_wave(plan, seen)]


def as_requests(plan: list[Subtask], seen: dict[str, str]) -> list[Call]:
    return [Call(WORKER.name, {"request": brief}) for brief in _next_wave(plan, seen)]


def as_task_calls(plan: list[Subtask], seen: dict[str, str]) -> list[Call]:
    return [
        Call("task", {"subagent_type": WORKER.name, "description": brief})
        for brief in _next_wave(plan, seen)
    ]


def as_javascript(plan: list[Subtask], seen: dict[str, str]) -> list[Call]:
    code = f"""
        const started = {{}};
        for (const [id, brief, needs] of {json.dumps([(s.id, s.brief, s.needs) for s in plan])})
            started[id] = Promise.all(needs.map(need => started[need])).then(inputs =>
                task({{subagentType: "{WORKER.name}", description: [...inputs, brief].join(" ")}}));
        (await Promise.all(Object.values(started))).join(" ")"""
    return [Call("eval", {"code": code})]


def _next_wave(plan: list[Subtask], seen: dict[str, str]) -> list[str]:
    """Tool calls cannot wait for each other, so the model starts what is ready, turn by turn."""
    return [
        " ".join([*(seen[need] for need in subtask.needs), subtask.brief])
        for subtask in plan
        if subtask.id not in seen and all(need in seen for need in subtask.needs)
    ]
