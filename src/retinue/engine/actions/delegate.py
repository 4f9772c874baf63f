"""`delegate` and `consult`: a whole plan in one turn, whose outcome is the call's result."""

from dataclasses import replace
from typing import Any

from retinue.core.errors import ConfigError, Mistake, choices
from retinue.core.plan import Plan, Subtask
from retinue.core.task_record import TaskRecord, missing_under
from retinue.engine import monitor
from retinue.engine.actions.action import STRING, STRINGS, Act, Action, Schema, function, one_of
from retinue.engine.plans import start_plan
from retinue.engine.prompts import digest
from retinue.engine.prompts.colleagues import MOST_LISTED
from retinue.engine.prompts.room import room_of
from retinue.engine.session import Session
from retinue.models.repair import read_arguments

_FIELDS = ("id", "agent", "task", "needs", "checklist", "replaces")


async def _delegate(act: Act) -> str | None:
    if act.call.subtasks:
        return digest.outcomes(act.call.subtasks, act.call.id, room_of(act.session, act.task))
    try:
        plan = Plan([_subtask(act, written) for written in _written(act)])
    except ValueError as error:
        raise Mistake(f"{error}. Nothing was run; send the whole plan again.") from None
    start_plan(act.session, act.task, plan, act.call)
    return None


def _written(act: Act) -> list[dict[str, Any]]:
    written = act.arguments.get("subtasks")
    if isinstance(written, str):  # some models encode the list once more
        written = read_arguments(f'{{"subtasks": {written}}}').get("subtasks")
    if (
        not written
        or not isinstance(written, list)
        or not all(isinstance(w, dict) for w in written)
    ):
        raise ValueError("subtasks must be a list of one or more {id, agent, task, needs}")
    return written


def _subtask(act: Act, written: dict[str, Any]) -> Subtask:
    # An unknown key such as "depends_on" is refused, since dropping it would reorder the work.
    if unknown := [key for key in written if key not in _FIELDS and written[key]]:
        raise ValueError(f"a subtask has no key {unknown[0]!r}, only {', '.join(_FIELDS)}")
    subtask = Subtask(**{key: written[key] for key in _FIELDS if key in written})
    agent = _within_reach(act, subtask.agent)
    if subtask.replaces:
        _check_replaces(act.task, subtask)
    if ancestor := monitor.circle(act.task, agent, subtask.task):
        raise ValueError(
            f"{subtask.id!r} goes in a circle: {agent} already has that very task, as "
            f"{ancestor.id}. Do it yourself, or split it into smaller parts"
        )
    return subtask if agent == subtask.agent else replace(subtask, agent=agent)


def _check_replaces(delegator: TaskRecord, subtask: Subtask) -> None:
    earlier = {name for task in delegator.subtasks for name in (task.id, task.created.label)}
    if unknown := [name for name in subtask.replaces if name not in earlier]:
        missing = [task.id for task in missing_under(delegator)]
        if unknown := [name for name in unknown if name not in missing]:
            raise ValueError(
                f"{subtask.id!r} replaces {unknown[0]!r}, which is none of your earlier subtasks. "
                + choices(unknown[0], missing).rstrip(".")
            )


def _within_reach(act: Act, name: str) -> str:
    return act.session.staff.resolve(name, act.session.staff.delegable(act.task))


def _names(session: Session, task: TaskRecord) -> Schema:
    member = session.staff[task.agent]
    fixed = "add_agent" not in member.actions
    return one_of(list(session.roster.collapsed(member.delegates_to)), MOST_LISTED if fixed else 0)


def _delegate_schema(session: Session, task: TaskRecord) -> Schema:
    subtask = {
        "type": "object",
        "properties": {
            "id": STRING,
            "agent": _names(session, task),
            "task": STRING,
            "needs": STRINGS | {"description": "ids whose results it waits for"},
            "checklist": STRINGS | {"description": "verified before it counts as done"},
            "replaces": STRINGS | {"description": "ids of failed subtasks that it redoes"},
        },
        "required": ["id", "agent", "task"],
    }
    description = "Run subtasks, in parallel as far as their needs allow, and get every outcome."
    return function("delegate", description, subtasks={"type": "array", "items": subtask})


async def _consult(act: Act) -> str | None:
    if act.call.subtasks:
        return digest.outcomes(act.call.subtasks, act.call.id, room_of(act.session, act.task))
    settle = act.text("settle", optional=True) or "vote"
    if settle not in ("vote", "ask"):
        settle = _within_reach(act, settle)
    agents = [_within_reach(act, name) for name in act.texts("agents")]
    try:
        plan = Plan.poll(act.text("question"), agents, settle=settle)
    except ConfigError as error:
        raise Mistake(str(error)) from None
    start_plan(act.session, act.task, plan, act.call)
    return None


def _consult_schema(session: Session, task: TaskRecord) -> Schema:
    return function(
        "consult",
        "Put one question to several agents, and settle any disagreement.",
        optional=["settle"],
        question=STRING,
        agents={"type": "array", "items": _names(session, task)},
        settle=STRING | {"description": "vote (the default), ask (the user), or a judge's name"},
    )


DELEGATE = Action(_delegate, _delegate_schema)
CONSULT = Action(_consult, _consult_schema)
