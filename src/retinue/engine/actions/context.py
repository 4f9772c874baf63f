"""`read_context` and `write_context`: named values that a run's agents share, by grant."""

import json
from typing import Any

from retinue.core.errors import Mistake, choices
from retinue.core.events import ContextRead, ContextWritten
from retinue.core.limits import MAX_CONTEXT_CHARS
from retinue.core.task_record import TaskRecord
from retinue.core.text import as_json
from retinue.engine.actions.action import Act, Action, Schema, function, one_of
from retinue.engine.prompts.cutting import Item, Pointer, listed, share_out
from retinue.engine.prompts.room import Room
from retinue.engine.session import Session


def readable(session: Session, agent: str) -> list[str]:
    founder = session.record.founder(agent)
    return [key for key, readers in session.roster.readers.items() if founder in readers]


def writable(session: Session, agent: str) -> list[str]:
    founder = session.record.founder(agent)
    return [key for key, writers in session.roster.writers.items() if founder in writers]


def context_briefing(session: Session, task: TaskRecord, room: Room) -> str:
    keys = readable(session, task.agent)
    if not keys:
        return ""
    items = []
    for key in keys:
        about = session.roster.settings.context[key].description
        heading = f"- {key}{about and f' ({about})'}: "
        items.append(Item(heading, as_json(_value(session, key)), _reading(key)))
    shown = zip(keys, items, share_out(items, room.result, room.result), strict=True)
    session.add(task, ContextRead(keys=[key for key, item, text in shown if text == item.text]))
    lines = listed(items, room.result, room.result, "key", lambda _: "read_context(key)")
    return "\n".join(["Shared context, as you start:", *lines])


def _reading(key: str) -> Pointer:
    return lambda _: f"read_context(key={as_json(key)})"


async def _read(act: Act) -> str:
    key = _granted(act, readable(act.session, act.task.agent), "read")
    act.session.add(act.task, ContextRead(keys=[key]))
    return as_json(_value(act.session, key))


async def _write(act: Act) -> str:
    session, task = act.session, act.task
    key = _granted(act, writable(session, task.agent), "write")
    if "value" not in act.arguments or len(as_json(act.arguments["value"])) > MAX_CONTEXT_CHARS:
        raise Mistake(f"give a value, of up to {MAX_CONTEXT_CHARS:,} characters")
    value, writes = act.arguments["value"], session.record.context.get(key, [])
    if session.roster.settings.context[key].reducer:
        try:
            json.dumps(_value(session, key, value))
        except Exception as error:
            raise Mistake(f"that value does not combine with {key}: {error}") from None
    elif task.context_seen.get(key, 0) < len(writes):
        session.add(task, ContextRead(keys=[key]))
        raise Mistake(
            f"conflict: task {writes[-1].task} wrote {key} since you saw it, so yours was not "
            f"written. It is now {as_json(writes[-1].value)}. Write again to replace that."
        )
    session.add(task, ContextWritten(key=key, value=value))
    return f"Wrote {key}."


def _granted(act: Act, keys: list[str], right: str) -> str:
    key = act.text("key").strip()
    if key not in keys:
        raise Mistake(f"you may not {right} {key!r}. {choices(key, keys)}")
    return key


def _value(session: Session, key: str, *more: Any) -> Any:
    writes = [write.value for write in session.record.context.get(key, ())]
    return session.roster.settings.context[key].value([*writes, *more])


def _read_schema(session: Session, task: TaskRecord) -> Schema:
    keys = one_of(readable(session, task.agent), 100)
    return function("read_context", "Read a key of the shared context as it is now.", key=keys)


def _write_schema(session: Session, task: TaskRecord) -> Schema:
    keys = one_of(writable(session, task.agent), 100)
    value = {"description": "any JSON value"}
    return function("write_context", "Write a key of the shared context.", key=keys, value=value)


READ_CONTEXT = Action(_read, _read_schema)
WRITE_CONTEXT = Action(_write, _write_schema)
