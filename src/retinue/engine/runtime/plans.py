"""Putting a valid plan into the journal, whether a model or a Python program made it."""

import inspect
from collections.abc import Callable, Container, Sequence
from itertools import chain, count
from typing import Any, Protocol

from retinue.core.events import TaskCreated, Told
from retinue.core.plan import Plan, Subtask, chain_lengths
from retinue.core.result_types import ResultType, as_result_type
from retinue.core.task_record import CallRecord, TaskRecord
from retinue.engine.runtime.budget import reached
from retinue.engine.runtime.monitor import CARRY_ON, ran_out_of_turns
from retinue.engine.runtime.step import Step

_A_LIST = list[str | int | float | dict[str, Any]]


class ObjectRegistry(Protocol):
    """Keeps the Python objects that a journal can only name. A roster does."""

    def remember_type(self, kind: ResultType) -> str: ...
    def remember_check(self, check: Callable[..., Any]) -> str: ...


def start_plan(parent: Step, plan: Plan, call: CallRecord | None) -> None:
    """Create all of the plan's subtasks or, past a limit, none."""
    if parent.task.depth >= parent.view.limits.depth:
        raise reached("depth", parent.view.limits.depth)
    if len(parent.view.record.tasks) - 1 + len(plan.subtasks) > parent.view.limits.subtasks:
        raise reached("subtasks", parent.view.limits.subtasks)
    create_plan(parent, plan, call)


def create_plan(parent: Step, plan: Plan, call: CallRecord | None) -> None:
    lengths = chain_lengths({subtask.id: subtask.needs for subtask in plan.subtasks})
    ids, listings = dict[str, str](), {subtask.for_each for subtask in plan.subtasks}
    for subtask in _needs_first(plan.subtasks, lengths):
        needs = [ids[need] for need in dict.fromkeys(subtask.needs)]
        created = creation_of(subtask, parent.view.roster)
        created.needs, created.call = needs, call.id if call else None
        if subtask.for_each and subtask.for_each in subtask.needs:
            created.for_each = ids[subtask.for_each]
        if subtask.id in listings and not (subtask.for_each or _is_typed(parent, created)):
            created.result_type = parent.view.roster.remember_type(as_result_type(_A_LIST))
        ids[subtask.id] = create_task(parent, created, lengths[subtask.id]).id


def creation_of(subtask: Subtask, known: ObjectRegistry) -> TaskCreated:
    """The event for a subtask that has no place in a run yet."""
    kind = subtask.result_type
    return TaskCreated(
        agent=subtask.agent,
        brief=subtask.task,
        label=subtask.id,
        needs=list(subtask.needs),
        checklist=[item for item in subtask.checklist if isinstance(item, str)],
        checks={known.remember_check(f): _about(f) for f in subtask.checklist if callable(f)}
        or None,
        replaces=list(subtask.replaces),
        result_type=None if kind is None else known.remember_type(as_result_type(kind)),
        for_each=subtask.for_each,
        settle=subtask.settle,
    )


def create_task(parent: Step, created: TaskCreated, chain_length: int = 1) -> TaskRecord:
    tasks = parent.view.record.tasks
    created.task, created.parent = _unique_id(created.label, parent.task, tasks), parent.task.id
    created.rank = parent.task.created.rank + chain_length
    earlier = (tasks[id] for id in reversed(created.replaces) if id in tasks)
    own = (task for task in earlier if task.agent == created.agent and ran_out_of_turns(task))
    created.continues = next((task.id for task in own), None)
    parent.journal.add(created)
    if created.continues:
        parent.journal.add(Told(kind="warning", text=CARRY_ON), tasks[created.task])
    return tasks[created.task]


def _is_typed(parent: Step, created: TaskCreated) -> bool:
    member = parent.view.agents.get(created.agent or "")
    return bool(created.result_type or (member and member.result_type))


def _about(check: Callable[..., Any]) -> str:
    first_line = (
        ((check.__doc__ if inspect.isroutine(check) else None) or "").strip().partition("\n")[0]
    )
    return first_line or f"The check {getattr(check, '__name__', type(check).__name__)} passes"


def _needs_first(subtasks: Sequence[Subtask], lengths: dict[str, int]) -> Sequence[Subtask]:
    """Put each subtask after its needs, and keep the written order if it already does."""
    places = {subtask.id: place for place, subtask in enumerate(subtasks)}
    if all(places[need] < places[subtask.id] for subtask in subtasks for need in subtask.needs):
        return subtasks
    return sorted(subtasks, key=lambda subtask: -lengths[subtask.id])


def _unique_id(label: str, parent: TaskRecord, taken: Container[str]) -> str:
    """Return the subtask's id in its plan or, if that is taken, one that names its parent too."""
    qualified = f"{parent.id}.{label}" if parent.parent else label
    candidates = chain([label, qualified], (f"{qualified}-{n}" for n in count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)
