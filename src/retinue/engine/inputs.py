"""Checking a request and what comes with it, before anything is stored."""

import inspect
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import to_jsonable_python

from retinue.core.errors import ConfigError, InputError, choices
from retinue.core.events import RunStarted
from retinue.core.limits import MAX_CONTEXT_CHARS, MAX_REQUEST_CHARS
from retinue.core.names import name_key
from retinue.core.plan import Plan, Subtask
from retinue.core.references import reference_to
from retinue.core.result_types import as_result_type
from retinue.core.secrets import Redactor
from retinue.core.text import as_json, has_control_characters, storable
from retinue.core.values import check_value
from retinue.engine.wiring.roster import Roster
from retinue.engine.wiring.shared_keys import SharedKeys

_RUN_ID = re.compile(r"\w[\w.@+=-]{0,63}", re.ASCII)
_LONGEST_THREAD_ID = 256


def checked_request(request: object) -> str:
    if not isinstance(request, str):
        raise InputError(f"A request is text, not a {type(request).__name__}.")
    if not request.strip():
        raise InputError("The request is empty. Say what the team should do.")
    if len(request) > MAX_REQUEST_CHARS:
        raise InputError(
            f"The request has {len(request):,} characters, and the limit is "
            f"{MAX_REQUEST_CHARS:,}. Attach the long part as a file."
        )
    return storable(request)


def checked_id(id: object, kind: str) -> str:
    text = str(id)
    if kind == "run" and not _RUN_ID.fullmatch(text):
        raise InputError(
            f"{text[:80]!r} cannot be a run's id. Use up to 64 letters, digits and . _ - @ + ="
        )
    if not text.strip() or len(text) > _LONGEST_THREAD_ID or has_control_characters(text):
        raise InputError(f"A {kind}'s id needs 1 to {_LONGEST_THREAD_ID} printable characters.")
    return text


def checked_user(user: object) -> str | None:
    return None if user in (None, "") else checked_id(user, "user")


def checked_limits(roster: Roster, given: Mapping[str, Any] | None) -> dict[str, Any]:
    if not given:
        return {}
    try:
        check_value(given, MAX_CONTEXT_CHARS)
    except ValueError as error:
        raise InputError(f"The table of limits cannot be taken: {error}.") from None
    try:
        limits = replace(roster.settings.limits, **given)
    except ConfigError as error:
        raise InputError(str(error)) from None
    return {name: getattr(limits, name) for name in given}


def checked_plan(roster: Roster, plan: Plan, limits: Mapping[str, Any], *, is_typed: bool) -> Plan:
    needed = {need for subtask in plan.subtasks for need in subtask.needs}
    if is_typed and len(plan.subtasks) - len(needed) > 1:
        raise InputError(
            "A plan whose run has a result_type must end in one subtask, which gives the answer. "
            "Add one that needs the others."
        )
    most = replace(roster.settings.limits, **limits).subtasks
    if len(plan.subtasks) > most:
        raise InputError(
            f"The plan has {len(plan.subtasks):,} subtasks. Raise the subtasks limit from {most:,}."
        )
    return Plan([checked_subtask(roster, subtask) for subtask in plan.subtasks])


def checked_subtask(roster: Roster, subtask: Subtask, created: Sequence[str] = ()) -> Subtask:
    """Check that a subtask's agent is in the team, or among those `created` in its run."""
    if subtask.agent in roster.everyone or subtask.settle in ("vote", "ask"):
        return subtask
    key = name_key(subtask.agent)
    if name := roster.by_key.get(key) or {name_key(each): each for each in created}.get(key):
        return replace(subtask, agent=name)
    known = choices(subtask.agent, [*roster.everyone, *created])
    raise InputError(
        f"Subtask {subtask.id!r} is for {subtask.agent!r}, who is not in the team. {known}"
    )


def checked_context(
    keys: SharedKeys,
    values: Mapping[str, Any],
    redactor: Redactor,
    known: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The shared keys as they are stored: those `known`, these `values`, and `state`'s defaults."""
    known = known or {}
    if unknown := [key for key in values if key not in keys]:
        raise InputError(
            f"The team declares no context key {unknown[0]!r}. {choices(unknown[0], keys)}"
        )
    try:
        checked = keys.checked(values, known)
    except ValueError as error:
        raise InputError(f"The shared keys do not suit the team's state: {error}.") from None
    for key in [key for key in checked if key in values or key not in known]:
        try:
            check_value(checked[key], MAX_CONTEXT_CHARS)  # so that a huge one is not converted
            plain = to_jsonable_python(checked[key], by_alias=False)
            checked[key] = json.loads(storable(as_json(plain)))
            check_value(checked[key], MAX_CONTEXT_CHARS)
            keys[key].value([checked[key]])
        except Exception as error:
            raise InputError(f"That value does not suit the context key {key!r}: {error}") from None
        if redactor.scrub(checked[key]) != checked[key]:
            raise InputError(
                f"The context value {key!r} holds a secret, and context is stored and shown "
                "to models. Leave it out, and let a tool read it from the environment."
            )
    return checked


def checked_result_type(roster: Roster, kind: Any) -> str | None:
    """Check a result type, and return its reference in the journal and the roster."""
    if isinstance(kind, str):
        raise InputError("A result_type is a type or a JSON Schema, not a text.")
    try:
        return None if kind is None else roster.remember_type(as_result_type(kind))
    except ConfigError as error:
        raise InputError(f"{error}.") from None


def check_result_type(roster: Roster, started: RunStarted, given: Any) -> None:
    """Raise `InputError` unless a resumed run's result type is given, known or importable."""
    if (reference := checked_result_type(roster, given)) and not started.result_type:
        raise InputError(f"Run {started.run} was asked for no result_type. Start another run.")
    if started.result_type and reference:
        roster.shared.result_types[started.result_type] = roster.result_type(reference)
    try:
        if started.result_type:
            roster.result_type(started.result_type)
    except ConfigError as error:
        raise InputError(
            f"The result type of run {started.run} cannot be found: {error}. "
            "Give it again, as result_type=."
        ) from None


def check_workers_can_import(roster: Roster, result_type: str | None, plan: Plan | None) -> None:
    references = [result_type or ""]
    for subtask in plan.subtasks if plan else ():
        references += [checked_result_type(roster, subtask.result_type) or ""]
        references += [reference_to(f) for f in subtask.checklist if inspect.isfunction(f)]
    if found := re.search(r'(?:^|[\n"])__main__:([\w.<>]+)', "\n".join(references)):
        raise InputError(
            f"{found[1]} is defined in a script or a notebook, so no worker can import it. Move it "
            "into a module that the workers have. For a result type, a JSON Schema will do too."
        )
