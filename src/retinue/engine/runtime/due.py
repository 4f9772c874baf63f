"""What a task does next. It follows from the journal alone, so any node can be run again."""

from typing import Literal

from retinue.core.names import SUPERVISOR
from retinue.core.record import RunRecord
from retinue.core.task_record import CallRecord, TaskRecord

StepName = Literal["model", "tools", "subtasks", "questions", "end"]

OWN_STEPS = ("model", "tools")
"""The steps that a task takes by itself, waiting for no subtask or person."""


def next_step(record: RunRecord, task: TaskRecord) -> StepName:
    if task.ended or record.halted:
        return "end"
    if ready_calls(task):
        return "tools"
    if any(not each.ended for group in _awaited(record, task) for each in reversed(group)):
        return "subtasks"
    return "questions" if task.open_questions else "model"


def is_due(record: RunRecord, task: TaskRecord) -> bool:
    """Whether the task itself can take a step, if only to be skipped."""
    if next_step(record, task) not in OWN_STEPS:
        return False
    return all(need.ended for need in task.needs) or skip_reason(task) is not None


def can_advance(record: RunRecord, task: TaskRecord) -> bool:
    """Return whether the task, or a subtask that it waits for at any depth, can take a step."""
    if next_step(record, task) != "subtasks":
        return is_due(record, task)
    below = (each for group in _awaited(record, task) for each in reversed(group))
    return any(can_advance(record, each) for each in below if not each.ended)


def ready_calls(task: TaskRecord) -> list[CallRecord]:
    """List the calls that can run now. A handoff goes last, to carry what the others found."""
    pending = task.pending_calls
    if pending and not splits_work(task):
        pending = [call for call in pending if call.name != "handoff"] or pending[:1]
    return [call for call in pending if call.ready]


def splits_work(task: TaskRecord) -> bool:
    """Whether the supervisor passed work on more than once in its turn, making subtasks of it."""
    calls = task.last_turn.calls if task.last_turn and task.agent == SUPERVISOR else ()
    return sum(call.name in ("handoff", "delegate") for call in calls) > 1


def awaited_subtasks(record: RunRecord, task: TaskRecord) -> list[TaskRecord]:
    return [each for group in _awaited(record, task) for each in group if not each.ended]


def _awaited(record: RunRecord, task: TaskRecord) -> list[list[TaskRecord]]:
    groups = [call.subtasks for call in task.pending_calls]
    has_answered = task.last_turn is not None and not task.last_turn.calls
    if has_answered or record.started.planned or task.created.for_each:
        groups.append(task.unreported)
    return groups


def skip_reason(task: TaskRecord) -> str | None:
    """Why the task can never start, if so. A poll is settled from whichever votes came in."""
    for need in () if task.created.settle else task.needs:
        if need.ended and need.status != "done":
            fate = "failed" if need.status == "failed" else f"was {need.status}"
            return f"it needs {need.id}, which {fate}"
    return None
