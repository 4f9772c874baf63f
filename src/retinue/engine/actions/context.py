"""`read_context` and `write_context`: named values that a run's agents share, by grant."""

import json
from typing import Any

from pydantic_core import to_jsonable_python

from retinue.core.errors import Mistake, choices
from retinue.core.events import ContextRead, ContextWritten
from retinue.core.limits import MAX_CONTEXT_CHARS
from retinue.core.task_record import TaskRecord
from retinue.core.text import as_json
from retinue.engine.actions.action import Action, Schema, ToolUse, function, one_of
from retinue.engine.prompts.cutting import Item, Pointer, listed, share_out
from retinue.engine.prompts.room import Room
from retinue.engine.runtime.step import Step
from retinue.engine.runtime.view import RunView


def readable(view: RunView, agent: str) -> list[str]:
    founder = view.record.founder(agent)
    return [key for key, readers in view.roster.readers.items() if founder in readers]


def writable(view: RunView, agent: str) -> list[str]:
    founder = view.record.founder(agent)
    return [key for key, writers in view.roster.writers.items() if founder in writers]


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
    if "value" not in use.arguments or len(as_json(use.arguments["value"])) > MAX_CONTEXT_CHARS:
        raise Mistake(f"give a value, of up to {MAX_CONTEXT_CHARS:,} characters")
    keys, record = step.view.roster.shared_keys, step.view.record
    value, writes = use.arguments["value"], record.context.get(key, [])
    parts = [keys.value_in(record, key), value] if writes else [value]
    try:
        combined = keys[key].value(parts)
        json.dumps(combined)
        # A reducer that makes up ids, as `add_messages` does, would differ each time that it ran.
        whole = None if keys[key].value(parts) == combined else combined
    except Exception as error:
        raise Mistake(f"that value does not combine with {key}: {error}") from None
    if key in keys.hints:
        try:
            combined = keys.checked({key: keys.typed(key, combined)}, keys.values_in(record))[key]
        except ValueError as error:
            raise Mistake(f"that value does not suit {key}: {error}") from None
        value = value if keys[key].reducer else to_jsonable_python(combined, by_alias=False)
    if not keys[key].reducer and task.context_seen.get(key, 0) < len(writes):
        step.add(ContextRead(keys=[key]))
        raise Mistake(
            f"conflict: task {writes[-1].task} wrote {key} since you saw it, so yours was not "
            f"written. It is now {as_json(writes[-1].value)}. Write again to replace that."
        )
    if whole is None:
        step.add(ContextWritten(key=key, value=value))
    else:
        step.add(ContextWritten(key=key, value=whole, replaces=True))
    return f"Wrote {key}."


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
