"""Finding what a person has changed in the state, by comparing it with the journal's view."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from retinue.core.errors import InputError, choices
from retinue.core.events import Event
from retinue.core.names import SUPERVISOR
from retinue.core.record import RunRecord
from retinue.core.secrets import PLACEHOLDER, Redactor
from retinue.core.views import excerpt, run_state
from retinue.engine.wiring.shared_keys import SharedKeys

State = Mapping[str, Any]


def check_position(state: State, length: int | None) -> None:
    """Raise `InputError` if the state's place in a journal of that length has been changed."""
    cursor, due = state.get("cursor"), state.get("due")
    if cursor is None and due is None:
        return
    is_in_journal = isinstance(cursor, int) and 1 < cursor <= (length or cursor)
    if not (is_in_journal and isinstance(due, dict) and "step" in due):
        raise InputError(
            "The state's cursor and due cannot be edited. Go back to the checkpoint before that."
        )


def edited_agent(specialists: Collection[str], state: State) -> str | None:
    """The agent that a person has put into the state. Raises `InputError` if it is unknown."""
    agent = state.get("agent")
    is_from_an_earlier_release = "run" in state and "due" not in state
    if is_from_an_earlier_release or agent == state.get("due", {}).get("agent"):
        return None
    if not isinstance(agent, str) or (agent != SUPERVISOR and agent not in specialists):
        known = choices(str(agent), specialists)
        raise InputError(f"The state's agent is {agent!r}, who is not in the team. {known}")
    return agent


def edited_keys(keys: SharedKeys, state: State, shown: Mapping[str, Any]) -> dict[str, Any]:
    """The shared keys whose values are not those `shown`, at the top level or in `context`."""
    context = state.get("context", {})
    if not isinstance(context, Mapping):
        raise InputError(f"The state's context must be a dict, not a {type(context).__name__}.")
    given = {key: state[key] for key in keys.channels if key in state}
    edits = {}
    for key, value in [*context.items(), *given.items()]:
        if key not in shown or not keys.is_same(value, shown[key]):
            edits[key] = value
    return edits


def is_another_request(stored: str, request: str, redactor: Redactor) -> bool:
    """Return whether the request was edited. A secret in the stored one matches any text."""
    pattern = ".+?".join(map(re.escape, redactor.text(stored).split(PLACEHOLDER)))
    return not re.fullmatch(pattern, redactor.text(request), re.DOTALL)


def check_read_only(
    keys: SharedKeys, state: State, since: Sequence[Event], shown: RunRecord, now: RunRecord
) -> None:
    """Raise `InputError` if a person has changed what only the run's own work can change.

    `shown` is the run at the state's cursor, and `now` is that with the events `since`.
    """
    view = run_state(shown, keys)
    questions = {question["id"]: question for question in view["questions"]}
    given = {question.get("id") for question in state["questions"]}
    dropped = [id for id in questions.keys() - given if now.questions[id].answer is None]
    moved_on = {event.task for event in since}
    tasks = {task["id"]: task for task in view["tasks"] if task["id"] not in moved_on}
    unchanged = {
        "route": _agrees(state.get("route"), view["route"]),
        "usage": _agrees(state.get("usage"), view["usage"]),
        "questions": not dropped
        and all(_agrees(q, questions.get(q.get("id"))) for q in state["questions"]),
        "tasks": all(
            _agrees(task, tasks[task["id"]])
            if task.get("id") in tasks
            else _is_as_recorded(task, shown, now)
            for task in state["tasks"]
        ),
    }
    if edited := [key for key, same in unchanged.items() if not same]:
        raise InputError(
            f"The state's {edited[0]} cannot be edited. Go back to the checkpoint before that "
            "edit. You can change a shared key, the agent or the request."
        )


def _agrees(given: Any, shown: Any) -> bool:
    """Return whether the state agrees with the view. A later release may show more fields."""
    if isinstance(given, dict) and isinstance(shown, dict):
        return bool(given) and given.items() <= shown.items()
    return bool(given == shown)


def _is_as_recorded(given: Mapping[str, Any], shown: RunRecord, now: RunRecord) -> bool:
    """Return whether a task is as the journal has it. After a fan-out it may be past the cursor."""
    if not (task := now.tasks.get(given.get("id", ""))):
        return False
    holders = [task.created.agent, *(handoff.to for handoff in task.handoffs)]
    results = [None, task.result, shown.tasks.get(task.id, task).result]
    return (
        given.get("brief") == excerpt(task.brief)
        and (given.get("agent") in holders or given.get("agent") in now.assigned)
        and given.get("result") in map(excerpt, results)
    )
