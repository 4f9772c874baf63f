"""`read_context` and `write_context`: named values that a run's agents share, by grant."""

import json
from collections.abc import Sequence
from typing import Any

from langgraph.types import Overwrite
from pydantic_core import to_jsonable_python

from retinue.core.errors import Mistake, choices
from retinue.core.events import ContextRead, ContextWritten
from retinue.core.limits import MAX_CONTEXT_CHARS
from retinue.core.schemas import function
from retinue.core.sharing import ContextKey
from retinue.core.task_record import TaskRecord
from retinue.core.text import as_json, storable
from retinue.core.values import check_value
from retinue.engine.actions.action import Action, Schema, ToolUse, one_of
from retinue.engine.prompts.cutting import Item, Pointer, listed, share_out
from retinue.engine.prompts.room import Room
from retinue.engine.runtime.step import Step
from retinue.engine.runtime.view import RunView

_OVERWRITE = "__overwrite__"


def readable(view: RunView, agent: str) -> list[str]:
    declared_agent = view.record.declared_agent(agent)
    return [key for key, readers in view.roster.readers.items() if declared_agent in readers]


def writable(view: RunView, agent: str) -> list[str]:
    declared_agent = view.record.declared_agent(agent)
    return [key for key, writers in view.roster.writers.items() if declared_agent in writers]


def context_briefing(step: Step, room: Room) -> str:
    keys = readable(step.view, step.task.agent)
    if not keys:
        return ""
    items = []
    for key in keys:
        about = step.view.roster.shared_keys[key].description
        heading = f"- {key}{about and f' ({about})'}: "
        items.append(Item(heading, as_json(_value(step.view, key)), _reading(key)))
    shown = zip(keys, items, share_out(items, room.result, room.result), strict=True)
    step.add(ContextRead(keys=[key for key, item, text in shown if text == item.text]))
    lines = listed(items, room.result, room.result, "key", lambda _: "read_context(key)")
    return "\n".join(["Shared context, as you start:", *lines])


def _reading(key: str) -> Pointer:
    return lambda _: f"read_context(key={as_json(key)})"


async def _read(use: ToolUse) -> str:
    key = _granted(use, readable(use.view, use.task.agent), "read")
    use.step.add(ContextRead(keys=[key]))
    return as_json(_value(use.view, key))


async def _write(use: ToolUse) -> str:
    step, task = use.step, use.task
    key = _granted(use, writable(step.view, task.agent), "write")
    if "value" not in use.arguments:
        raise Mistake("value is missing")
    (write,) = checked_writes(step.view, [(key, use.arguments["value"])])
    writes = step.view.record.context.get(key, [])
    if not step.view.roster.shared_keys[key].reducer and task.context_seen.get(key, 0) < len(
        writes
    ):
        step.add(ContextRead(keys=[key]))
        raise Mistake(
            f"conflict: task {writes[-1].task} wrote {key} since you saw it, so yours was not "
            f"written. It is now {as_json(writes[-1].value)}. Write again to replace that."
        )
    step.add(write)
    return f"Wrote {key}."


def as_stored(update: Sequence[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Writes from a user's code, as JSON. An `Overwrite` takes the form that LangGraph gives it."""
    values = ((k, {_OVERWRITE: v.value} if isinstance(v, Overwrite) else v) for k, v in update)
    try:
        return [
            (k, json.loads(storable(as_json(to_jsonable_python(v, by_alias=False)))))
            for k, v in values
        ]
    except (ValueError, RecursionError) as error:
        raise Mistake(f"a value cannot be stored as JSON: {error}") from None


def checked_writes(view: RunView, update: Sequence[tuple[str, Any]]) -> list[ContextWritten]:
    """The events that make these writes. Raises `Mistake` if one does not suit its key."""
    keys, values = view.roster.shared_keys, view.roster.shared_keys.values_in(view.record)
    writes = []
    for key, value in update:
        if key not in keys:
            raise Mistake(f"the team has no shared key {key!r}. {choices(str(key), keys)}")
        writes.append(write := ContextWritten(key=key, value=value))
        if isinstance(value, dict) and value.keys() == {_OVERWRITE}:
            write.value, write.replaces = value[_OVERWRITE], True
        values[key] = _combined(keys[key], write, [values[key]] if key in values else [])
    typed = {w.key: keys.typed(w.key, values[w.key]) for w in writes if w.key in keys.hints}
    try:
        valid = keys.checked(typed, values) if typed else {}
    except ValueError as error:
        raise Mistake(f"that value does not suit {', '.join(typed)}: {error}") from None
    for write in writes:
        if write.key in typed and not keys[write.key].reducer:
            write.value = to_jsonable_python(valid[write.key], by_alias=False)
    return writes


def _combined(key: ContextKey, write: ContextWritten, before: list[Any]) -> Any:
    try:
        check_value(write.value, MAX_CONTEXT_CHARS)
    except ValueError as error:
        raise Mistake(f"that value cannot be written: {error}") from None
    try:
        json.dumps(combined := key.after([write], *before))
        # A reducer that makes up ids, as `add_messages` does, would differ each time that it ran.
        if key.after([write], *before) != combined:
            write.value, write.replaces = combined, True
    except Exception as error:
        raise Mistake(f"that value does not combine with {write.key}: {error}") from None
    return combined


def _granted(use: ToolUse, keys: list[str], right: str) -> str:
    key = use.text("key").strip()
    if key not in keys:
        raise Mistake(f"you may not {right} {key!r}. {choices(key, keys)}")
    return key


def _value(view: RunView, key: str) -> Any:
    return view.roster.shared_keys.value_in(view.record, key)


def _read_schema(view: RunView, task: TaskRecord) -> Schema:
    keys = one_of(readable(view, task.agent), 100)
    return function("read_context", "Read a key of the shared context as it is now.", key=keys)


def _write_schema(view: RunView, task: TaskRecord) -> Schema:
    keys = one_of(writable(view, task.agent), 100)
    value = {"description": "any JSON value"}
    return function("write_context", "Write a key of the shared context.", key=keys, value=value)


READ_CONTEXT = Action(_read, _read_schema)
WRITE_CONTEXT = Action(_write, _write_schema)
