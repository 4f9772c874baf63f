"""Passing a host's input through the team's request guards, before any checkpoint holds it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.types import Command, Overwrite

from retinue.core.guards import GuardStop
from retinue.engine.host.conversation import GUARD_STOP
from retinue.engine.request_guards import RequestGuards
from retinue.toolkit.results import pairs_of


async def guarded_input(given: Any, guards: RequestGuards) -> Any:
    """Guard the messages in a graph's input or an update, in any form that LangGraph takes."""
    if isinstance(given, Command):
        update = await guarded_input(given.update, guards)
        return dataclasses.replace(given, update=update)
    if given is None or not any(key == "messages" for key, _ in pairs_of(given)):
        return given
    pairs = [
        (key, await _guarded(value, guards) if key == "messages" else value)
        for key, value in pairs_of(given)
    ]
    return pairs if isinstance(given, list | tuple) else dict(pairs)


async def _guarded(given: Any, guards: RequestGuards) -> Any:
    if isinstance(given, Mapping) and given.keys() == {"__overwrite__"}:
        given = Overwrite(given["__overwrite__"])
    if isinstance(given, Overwrite):
        return Overwrite(await _guarded(given.value, guards))
    messages = convert_to_messages(given if isinstance(given, list) else [given])
    return [await _message(each, guards) for each in messages]


async def _message(message: BaseMessage, guards: RequestGuards) -> BaseMessage:
    text, withheld = str(message.text), guards.wording.withheld
    if message.type != "human" or not text.strip() or text == withheld:
        return message
    said = await guards.text(text)
    if isinstance(said, GuardStop):
        stop = {GUARD_STOP: said.model_dump()}
        return message.model_copy(update={"content": withheld, "additional_kwargs": stop})
    if said == text:
        return message
    blocks = message.content if isinstance(message.content, list) else []
    others = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
    content = [{"type": "text", "text": said}, *others] if others else said
    return message.model_copy(update={"content": content})
