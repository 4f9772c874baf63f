"""`delegate` and `consult`: a whole plan in one turn, whose outcome is the call's result."""

from dataclasses import replace
from itertools import islice
from typing import Any

from retinue.core.errors import ConfigError, Mistake, choices
from retinue.core.events import ToolEffects, ToolFinished
from retinue.core.files import workspace_path
from retinue.core.plan import Plan, Subtask
from retinue.core.schemas import function
from retinue.core.task_record import TaskRecord, missing_with
from retinue.core.text import some_of
from retinue.core.wording import fill
from retinue.engine.actions.action import STRING, STRINGS, Action, Schema, ToolUse, one_of
from retinue.engine.actions.reviewing import plan_text
from retinue.engine.prompts import digest
from retinue.engine.prompts.colleagues import MOST_LISTED
from retinue.engine.prompts.room import room_of
from retinue.engine.runtime import monitor
from retinue.engine.runtime.plans import start_plan
from retinue.engine.runtime.view import RunView
from retinue.models.repair import read_arguments

_FIELDS = ("id", "agent", "task", "needs", "checklist", "replaces", "for_each")
_FOR_EACH = "a table's path, or the id of a list's subtask; task runs per {column} row or {item}"


async def _delegate(use: ToolUse) -> str | None:
    if use.call.subtasks and (answer := _the_answer(use)):
        ends = ToolEffects(ends_task=True)
        use.finish_with(
            ToolFinished(call=use.call.id, tool=use.call.name, result=answer, effects=ends)
        )
        return None
    if use.call.subtasks:
        return digest.outcomes(use.call.subtasks, use.call.id, room_of(use.view, use.task))
    start_plan(use.step, _plan(use), use.call)
    return None


def _plan(use: ToolUse) -> Plan:
    try:
        subtasks = [_subtask(use, written) for written in _written(use)]
        ids = [subtask.id for subtask in subtasks]
        if (answer := use.text("answer", optional=True).strip()) and answer not in ids:
            raise ValueError(
                f"answer names no subtask of this plan. {choices(answer, ids).rstrip('.')}"
            )
        subtasks = [_with_its_table(use, subtask, ids) for subtask in subtasks]
        return Plan(_with_replaced_ids(use.task, subtasks))
    except ValueError as error:
        raise Mistake(f"{error}. Nothing was run; send the whole plan again.") from None


def _the_answer(use: ToolUse) -> str | None:
    """The result that the plan names as the delegator's, unless there is more to weigh."""
    label, subtasks = use.text("answer", optional=True).strip(), use.call.subtasks
    turn = use.task.last_turn
    is_alone = turn is not None and sum(call.name != "add_agent" for call in turn.calls) == 1
    if not (label and is_alone) or any(map(missing_with, subtasks)):
        return None
    return next((each.result for each in subtasks if each.created.label == label), None)


def _with_its_table(use: ToolUse, subtask: Subtask, ids: list[str]) -> Subtask:
    """Check that the delegator may read a subtask's table. One of its needs may yet write it."""
    if subtask.for_each is None or subtask.for_each in ids:
        return subtask
    workspace, path = use.step.workspace(), workspace_path(subtask.for_each)
    if not (workspace.may_read(path) and (subtask.needs or path in workspace.table)):
        known = choices(path, [*ids, *workspace.files()]).rstrip(".")
        raise ValueError(
            f"for_each of {subtask.id!r} is no subtask, and no file that you may read. {known}"
        )
    return replace(subtask, for_each=path)


def _review(use: ToolUse) -> str:
    record = use.view.record
    return fill(record.wording.plan_approval, plan=plan_text(_plan(use).subtasks, record.agents))


def _written(use: ToolUse) -> list[dict[str, Any]]:
    written = use.arguments.get("subtasks")
    if isinstance(written, str):  # some models encode the list once more
        written = read_arguments(f'{{"subtasks": {written}}}').get("subtasks")
    if (
        not written
        or not isinstance(written, list)
        or not all(isinstance(w, dict) for w in written)
    ):
        raise ValueError("subtasks must be a list of one or more {id, agent, task, needs}")
    return written


def _subtask(use: ToolUse, written: dict[str, Any]) -> Subtask:
    # An unknown key such as "depends_on" is refused, since dropping it would reorder the work.
    if unknown := [key for key in written if key not in _FIELDS and written[key]]:
        raise ValueError(f"a subtask has no key {unknown[0]!r}, only {', '.join(_FIELDS)}")
    subtask = Subtask(
        **{key: written[key] for key in _FIELDS if written.get(key) not in (None, "")}
    )
    agent = _within_reach(use, subtask.agent)
    if ancestor := monitor.circle(use.task, agent, subtask.task):
        raise ValueError(
            f"{subtask.id!r} goes in a circle: {agent} already has that very task, as "
            f"{ancestor.id}. Do it yourself, or split it into smaller parts"
        )
    subtask = subtask if agent == subtask.agent else replace(subtask, agent=agent)
    if subtask.checklist:
        use.view.agents.check_commands(subtask, use.task.agent)
    return subtask


def _with_replaced_ids(delegator: TaskRecord, subtasks: list[Subtask]) -> list[Subtask]:
    """The subtasks with the run's ids under `replaces`, since plans may use one id many times."""
    if not any(subtask.replaces for subtask in subtasks):
        return subtasks
    meanings = _meanings(delegator)
    return [
        replace(subtask, replaces=_replaced_ids(subtask, meanings)) if subtask.replaces else subtask
        for subtask in subtasks
    ]


def _meanings(delegator: TaskRecord) -> dict[str, list[TaskRecord]]:
    """Map each name that a delegator may use to the unfinished tasks that it could mean."""
    lacking = {task: missing for task in delegator.subtasks if (missing := missing_with(task))}
    complete: dict[str, list[TaskRecord]] = {
        name: [] for task in delegator.subtasks for name in (task.id, task.created.label)
    }
    deeper = {task.id: [task] for missing in lacking.values() for task in missing}
    by_label: dict[str, list[TaskRecord]] = {}
    for task in lacking:
        by_label.setdefault(task.created.label, []).append(task)
    return deeper | complete | by_label | {task.id: [task] for task in lacking}


def _replaced_ids(subtask: Subtask, meanings: dict[str, list[TaskRecord]]) -> list[str]:
    """List the ids that a subtask replaces, and those of earlier failed attempts at that work."""
    named: list[TaskRecord] = []
    for name in subtask.replaces:
        if name not in meanings:
            missing = dict.fromkeys(task.id for tasks in meanings.values() for task in tasks)
            raise ValueError(
                f"{subtask.id!r} replaces {name!r}, which is none of your earlier subtasks. "
                + choices(name, missing).rstrip(".")
            )
        meant = [task.id for task in meanings[name]]
        if len(meant) > 1:
            raise ValueError(
                f"{subtask.id!r} replaces {name!r}, which could mean {some_of(meant)}. "
                "Name one of those ids"
            )
        named += meanings[name]
    ids = dict.fromkeys(task.id for task in named)
    attempts = {attempt for task in named for attempt in task.successors()}
    for attempt in sorted(attempts, key=lambda attempt: attempt.created.seq):
        if attempt.status != "done" and all(id in ids for id in attempt.created.replaces):
            ids[attempt.id] = None
    return list(ids)


def _within_reach(use: ToolUse, name: str) -> str:
    return use.view.agents.resolve(name, use.view.agents.delegable(use.task))


def _names(view: RunView, task: TaskRecord) -> Schema:
    member = view.agents[task.agent]
    fixed = "add_agent" not in member.actions
    return one_of(list(view.roster.collapsed(member.delegates_to)), MOST_LISTED if fixed else 0)


def _delegate_schema(view: RunView, task: TaskRecord) -> Schema:
    member = view.agents[task.agent]
    reach = (view.agents.get(name) for name in islice(member.delegates_to, MOST_LISTED))
    has_shell = any(each and each.runs_commands_freely for each in (member, *reach))
    commands = '; "$ COMMAND" must exit with 0' if has_shell else ""
    subtask = {
        "type": "object",
        "properties": {
            "id": STRING,
            "agent": _names(view, task),
            "task": STRING | {"description": "what to do, in a full sentence"},
            "needs": STRINGS | {"description": "ids whose results it waits for"},
            "checklist": STRINGS | {"description": f"verified before it counts as done{commands}"},
            "replaces": STRINGS | {"description": "ids of failed subtasks that it redoes"},
            "for_each": STRING | {"description": _FOR_EACH},
        },
        "required": ["id", "agent", "task"],
    }
    description = (
        "Split a task among agents, into as few subtasks as will do. Returns their results."
    )
    return function(
        "delegate",
        description,
        optional=["answer"],
        subtasks={"type": "array", "items": subtask},
        answer=STRING | {"description": "the id whose result is your answer as it stands"},
    )


async def _consult(use: ToolUse) -> str | None:
    if use.call.subtasks:
        return digest.outcomes(use.call.subtasks, use.call.id, room_of(use.view, use.task))
    settle = use.text("settle", optional=True) or "vote"
    if settle not in ("vote", "ask"):
        settle = _within_reach(use, settle)
    agents = [_within_reach(use, name) for name in use.texts("agents")]
    try:
        plan = Plan.poll(use.text("question"), agents, settle=settle)
    except ConfigError as error:
        raise Mistake(str(error)) from None
    start_plan(use.step, plan, use.call)
    return None


def _consult_schema(view: RunView, task: TaskRecord) -> Schema:
    return function(
        "consult",
        "Put one question to several agents, and settle any disagreement.",
        optional=["settle"],
        question=STRING,
        agents={"type": "array", "items": _names(view, task)},
        settle=STRING | {"description": "vote (the default), ask (the user), or a judge's name"},
    )


DELEGATE = Action(_delegate, _delegate_schema, review=_review)
CONSULT = Action(_consult, _consult_schema)
