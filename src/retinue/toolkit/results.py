"""Reading what a tool returns: its text, its images, and what it does to the run."""

import dataclasses
import inspect
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from typing import Any

from langchain_core.messages import HumanMessage, ToolMessage, convert_to_messages
from langgraph.graph import END
from langgraph.types import Command
from pydantic import BaseModel

from retinue.core.media import content_in, media_type_of
from retinue.core.text import as_json
from retinue.core.threads import in_thread
from retinue.toolkit.tool import Failed, ToolContext
from retinue.toolkit.values import MAX_YIELDED, as_text

# A record of the user's own may have a `type` too, but then it has other keys.
_TEXT_KEYS = {"type", "text", "id", "annotations", "extras", "index", "cache_control"}
_MEDIA_KEYS = {"type", "id", "extras", "index", "cache_control", "mime_type", "filename"}
_CONTENT_KEYS = {"base64", "data", "source_type", "source", "image_url", "file", "url"}


async def read_result(value: Any, context: ToolContext) -> str:
    """The result's text. Its images and its effects go into the context."""
    if isinstance(value, str):
        return value
    if inspect.isasyncgen(value):
        async with aclosing(value):
            value = iter(await _yielded(value))
    if _is_a_list_of(value, Command, ToolMessage):
        return "\n".join(filter(None, [await read_result(each, context) for each in value]))
    if isinstance(value, Command):
        return await _obey(value, context)
    if isinstance(value, ToolMessage):
        text = await read_result(value.content, context)
        if value.status == "error":
            raise Failed(text if text.startswith("Error") else f"Error: {text}", "error")
        return text
    if hasattr(value, "_repr_png_") and hasattr(value, "getbands"):  # an image of Pillow's
        value = await in_thread(value._repr_png_)
    if isinstance(value, bytes) and (media_type := media_type_of(value)):
        return await context.show(value, media_type)
    parts = value if isinstance(value, list) else [value]
    if any(map(_is_a_block, parts)) and all(isinstance(p, str) or _is_a_block(p) for p in parts):
        return "\n".join([await _read_block(part, context) for part in parts])
    is_small = isinstance(value, int | float | None)
    return as_text(value) if is_small else await in_thread(as_text, value)


async def _yielded(source: AsyncIterator[Any]) -> list[Any]:
    items = []
    async for item in source:
        items.append(item)
        if len(items) > MAX_YIELDED:
            break
    return items


async def _obey(command: Command[Any], context: ToolContext) -> str:
    effects, text = context.effects, ""
    for key, value in pairs_of(command.update):
        if key == "messages":
            text = await _own_message(value, context)
        else:
            effects.update.append((key, value))
    targets = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
    if names := [str(getattr(target, "node", target)) for target in targets if target]:
        effects.goto = None if names == [END] else ", ".join(names)
        effects.ends_task |= names == [END]
    return text


def pairs_of(update: Any) -> list[tuple[str, Any]]:
    """The writes in a `Command`'s update, in any form that LangGraph takes."""
    if isinstance(update, BaseModel):
        return [(name, value) for name, value in update if name in update.model_fields_set]
    if dataclasses.is_dataclass(update):
        return [(field.name, getattr(update, field.name)) for field in dataclasses.fields(update)]
    return [*(update.items() if isinstance(update, Mapping) else update or ())]


async def _own_message(given: Any, context: ToolContext) -> str:
    """A handoff tool may give back the whole conversation, with its own result at the end."""
    messages = convert_to_messages(given if isinstance(given, list) else [given])
    ids = [getattr(message, "tool_call_id", None) for message in messages]
    own = messages[ids.index(context.call) :] if context.call in ids else messages[-1:]
    results = (each if isinstance(each, ToolMessage) else each.content for each in own)
    return "\n".join([await read_result(result, context) for result in results])


def _is_a_list_of(value: Any, *kinds: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kinds) for v in value)


def _is_a_block(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    if part.get("type") == "text":
        return isinstance(part.get("text"), str) and part.keys() <= _TEXT_KEYS
    return (
        part.get("type") in ("image", "image_url", "file", "document", "audio")
        and bool(part.keys() & _CONTENT_KEYS)
        and part.keys() <= _MEDIA_KEYS | _CONTENT_KEYS
    )


async def _read_block(part: Any, context: ToolContext) -> str:
    """A link is shown as it is, and not followed."""
    if isinstance(part, str) or part["type"] == "text":
        return part if isinstance(part, str) else str(part["text"])
    try:
        content = content_in(HumanMessage([part]).content_blocks[0])
    except (ValueError, LookupError, TypeError):
        content = None
    return await context.show(content.data, content.media_type) if content else as_json(part)
