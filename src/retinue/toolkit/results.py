"""Reading what a tool returns: its text, its images, and what it does to the run."""

import dataclasses
import inspect
import io
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from langchain_core.messages import HumanMessage, ToolMessage, convert_to_messages
from langgraph.graph import END
from langgraph.types import Command
from pydantic import BaseModel

from retinue.core.media import content_in, media_type_of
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
            raise Failed.saying(text)
        return text
    parts = value if type(value) in (list, tuple) else [value]
    if _are_text_blocks(parts):
        return "\n".join(part if isinstance(part, str) else part["text"] for part in parts)
    if any(map(_is_media, parts)):
        return "\n".join([await _read_part(part, context) for part in parts])
    if isinstance(value, dict) and any(map(_is_media, value.values())):
        value = {k: await _read_part(v, context) if _is_media(v) else v for k, v in value.items()}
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
    last_result = max((place for place, id in enumerate(ids) if id), default=-1)
    last_result = -1 if any(each.type == "ai" for each in messages[last_result:]) else last_result
    own = messages[ids.index(context.call) :] if context.call in ids else messages[last_result:]
    results = (each if isinstance(each, ToolMessage) else each.content for each in own)
    return "\n".join([await read_result(result, context) for result in results])


def _is_a_list_of(value: Any, *kinds: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kinds) for v in value)


def _are_text_blocks(parts: Sequence[Any]) -> bool:
    """An id that LangChain did not make belongs to a record, and the model may need it."""
    blocks = [part for part in parts if not isinstance(part, str)]
    return bool(blocks) and all(
        _is_text(block) and str(block.get("id") or "lc_").startswith("lc_") for block in blocks
    )


def _is_text(part: Any) -> bool:
    is_typed = isinstance(part, dict) and part.get("type") == "text"
    return is_typed and isinstance(part.get("text"), str) and part.keys() <= _TEXT_KEYS


def _is_media(part: Any) -> bool:
    if isinstance(part, dict):
        return (
            part.get("type") in ("image", "image_url", "file", "document", "audio")
            and bool(part.keys() & _CONTENT_KEYS)
            and part.keys() <= _MEDIA_KEYS | _CONTENT_KEYS
        )
    return hasattr(part, "getbands") or bool(media_type_of(_bytes_in(part)))


def _bytes_in(part: Any) -> bytes:
    if isinstance(part, io.BytesIO):
        return part.getvalue()
    return bytes(part) if isinstance(part, bytes | bytearray | memoryview) else b""


async def _read_part(part: Any, context: ToolContext) -> str:
    """A link is shown as it is, and not followed."""
    if not _is_media(part):
        return str(part["text"]) if _is_text(part) else await in_thread(as_text, part)
    if hasattr(part, "getbands"):  # an image of Pillow's. PNG has no CMYK
        part = await in_thread((part.convert("RGB") if part.mode == "CMYK" else part)._repr_png_)
    if media_type := media_type_of(data := _bytes_in(part)):
        return await context.show(data, media_type)
    try:
        content = content_in(HumanMessage([part]).content_blocks[0])
    except (ValueError, LookupError, TypeError):
        content = None
    return await context.show(content.data, content.media_type) if content else as_text(part)
