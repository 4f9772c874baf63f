"""Steps as a `delegate` call, and that call's outcome as an answer."""

import re
from typing import Any

from retinue.core.plan import HOW_TO_REDO
from retinue.models.local.job import Call, Outcome
from retinue.models.local.staffing import Step


def delegation(steps: list[Step]) -> Call:
    subtasks: list[dict[str, Any]] = []
    for number, step in enumerate(steps, start=1):
        needs = {"needs": [subtask["id"] for subtask in subtasks]} if step.follows else {}
        subtasks.append({"id": f"step{number}", "agent": step.agent, "task": step.task, **needs})
    return Call("delegate", {"subtasks": subtasks})


def conclude(outcome: Outcome) -> str:
    """The results that no later subtask built on, unchanged, and whatever did not finish."""
    subtasks = outcome.call.arguments.get("subtasks", [])
    told = outcome.result.removesuffix(HOW_TO_REDO).strip()
    # The engine may lengthen an id to keep it unique in the run.
    agents = "|".join(re.escape(subtask["agent"]) for subtask in subtasks)
    _, *pieces = re.split(rf"(?m)^\[(\S+)\] ({agents}): (\w+)$", told)
    blocks = [pieces[start : start + 4] for start in range(0, len(pieces), 4)]
    finished = {id for id, _, status, _ in blocks if status == "done"}
    used = {
        need
        for subtask in subtasks
        if any(subtask["id"] in id for id in finished)
        for need in subtask.get("needs", [])
    }
    answers = [
        text.strip() if status == "done" else f"{agent} did not finish ({status}): {text.strip()}"
        for id, agent, status, text in blocks
        if not any(need in id for need in used)
    ]
    return "\n\n".join(answers) or told
