"""Reading a model's reply into the journal's terms, and writing it back for the next turn."""

import json
import uuid
from collections.abc import Container
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk

from retinue.core.events import ModelReplied, ToolCall
from retinue.core.text import as_json, storable
from retinue.models.connection import Prompt
from retinue.models.repair import read_arguments

_CUT_OFF = {"length", "max_tokens", "MAX_TOKENS", "incomplete"}
_CHARS_PER_TOKEN = 4


def read_reply(message: AIMessage, prompt: Prompt, used_ids: Container[str]) -> ModelReplied:
    about = message.response_metadata
    ending = {str(about.get(key)) for key in ("finish_reason", "stop_reason", "status")}
    refusal = message.additional_kwargs.get("refusal")
    reply = ModelReplied(
        id=message.id,
        text=storable(str(refusal or message.text)),
        calls=_calls(message, used_ids, cut_off=bool(ending & _CUT_OFF)),
        echo=_echo(message),
    )
    if refusal or ending & {"refusal", "content_filter"}:
        reply.flaw = "refusal"
    elif ending & _CUT_OFF:
        reply.flaw = "cut_off"
    if usage := message.usage_metadata:
        reply.input_tokens, reply.output_tokens = usage["input_tokens"], usage["output_tokens"]
    else:
        written = reply.text + "".join(as_json(call.arguments) for call in reply.calls)
        reply.input_tokens = estimate_tokens(prompt)
        reply.output_tokens = len(written) // _CHARS_PER_TOKEN + 1
        reply.estimated = True
    return reply


def as_message(reply: ModelReplied) -> AIMessage:
    return AIMessage(
        content=reply.echo.get("content", reply.text),
        additional_kwargs=reply.echo.get("additional_kwargs", {}),
        response_metadata=reply.echo.get("response_metadata", {}),
        tool_calls=[{"id": c.id, "name": c.name, "args": c.arguments} for c in reply.calls],
    )


def estimate_tokens(prompt: Prompt) -> int:
    size = len(as_json(prompt.tools))
    for message in prompt.messages:
        size += len(str(message.content)) + 16
        if isinstance(message, AIMessage) and message.tool_calls:
            size += len(as_json(message.tool_calls))
    return size // _CHARS_PER_TOKEN + 1


def _calls(message: AIMessage, used_ids: Container[str], cut_off: bool) -> list[ToolCall]:
    # A stream's parsed calls hide broken JSON, so its raw text is read instead.
    streamed = message.tool_call_chunks if isinstance(message, AIMessageChunk) else None
    parsed: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    calls: dict[str, ToolCall] = {}
    for raw in streamed or parsed:
        id = storable(raw.get("id") or "")
        if not id or id in used_ids or id in calls:
            id = f"call_{uuid.uuid4().hex[:12]}"
        call = calls[id] = ToolCall(id=id, name=storable(raw.get("name") or "unnamed"))
        try:
            if cut_off:
                raise ValueError("your reply was cut off, so this call was not run. Be shorter")
            call.arguments = read_arguments(raw.get("args"))
        except ValueError as error:
            call.problem = str(error)
    return list(calls.values())


def _echo(message: AIMessage) -> dict[str, Any]:
    extras = {
        key: value
        for key, value in message.additional_kwargs.items()
        if value and key not in ("tool_calls", "function_call", "refusal", "parsed")
    }
    echo: dict[str, Any] = {"additional_kwargs": extras} if extras else {}
    if isinstance(message.content, list):
        about = message.response_metadata
        echo["content"] = message.content
        echo["response_metadata"] = {
            k: about[k] for k in ("model_provider", "output_version") if k in about
        }
    return json.loads(storable(as_json(echo))) if echo else {}
