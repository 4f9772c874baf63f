"""Reading a model's reply into the journal's terms, and writing it back for the next turn."""

import json
import re
import uuid
from collections.abc import Container, Sequence
from typing import Any

from langchain_core.exceptions import ModelAPIError
from langchain_core.messages import AIMessage, AIMessageChunk

from retinue.core.events import ModelReplied, ToolCall
from retinue.core.limits import MAX_CALLS_PER_TURN
from retinue.core.text import as_json, storable
from retinue.models.prompt import Prompt
from retinue.models.repair import calls_in_text, read_arguments

_CUT_OFF = re.compile("length|max_tokens|incomplete")
_REFUSED = re.compile("refusal|content_filter")
_BROKEN = re.compile("error|insufficient_system_resource")
_THINKING = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)
_CHARS_PER_TOKEN = 4


def read_reply(message: AIMessage, prompt: Prompt, used_ids: Container[str]) -> ModelReplied:
    """Raises if the provider says that it broke off, so that the call is tried again."""
    about = message.response_metadata
    ending = " ".join(
        str(about.get(key)) for key in ("finish_reason", "stop_reason", "status")
    ).lower()
    if _BROKEN.search(ending):
        raise ModelAPIError("the provider broke off its reply")
    refusal = message.additional_kwargs.get("refusal") or _in_blocks(message, "refusal")
    text, reasoning = storable(str(refusal or message.text)), _reasoning(message)
    if thinking := _THINKING.match(text):
        text, reasoning = text[thinking.end() :], thinking[1].strip()
    # A stream's parsed calls hide broken JSON, so its raw text is read instead.
    streamed = message.tool_call_chunks if isinstance(message, AIMessageChunk) else None
    written: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    if not written and (
        written := calls_in_text(text, [tool["function"]["name"] for tool in prompt.tools])
    ):
        text = ""
    reply = ModelReplied(
        id=message.id,
        text=text,
        reasoning=storable(reasoning) or None,
        calls=_calls(streamed or written, used_ids, cut_off=bool(_CUT_OFF.search(ending))),
        echo=_echo(message),
    )
    if refusal or _REFUSED.search(ending):
        reply.flaw, reply.calls = "refusal", []
    elif _CUT_OFF.search(ending):
        reply.flaw = "cut_off"
    if (usage := message.usage_metadata) and usage["input_tokens"]:
        reply.input_tokens, reply.output_tokens = usage["input_tokens"], usage["output_tokens"]
    else:
        output = reply.text + "".join(as_json(call.arguments) for call in reply.calls)
        reply.input_tokens = estimate_tokens(prompt)
        reply.output_tokens = len(output) // _CHARS_PER_TOKEN + 1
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


def _reasoning(message: AIMessage) -> str:
    given = (message.additional_kwargs.get(field) for field in ("reasoning_content", "reasoning"))
    return next((text for text in given if text and isinstance(text, str)), "") or _in_blocks(
        message, "reasoning"
    )


def _in_blocks(message: AIMessage, kind: str) -> str:
    if isinstance(message.content, str):
        return ""
    blocks: list[Any] = message.content_blocks
    return "\n".join(block.get(kind, "") for block in blocks if block["type"] == kind)


def _calls(written: Sequence[Any], used_ids: Container[str], cut_off: bool) -> list[ToolCall]:
    calls: dict[str, ToolCall] = {}
    for raw in written:
        id = storable(raw.get("id") or "")
        if not id or id in used_ids or id in calls:
            id = f"call_{uuid.uuid4().hex[:12]}"
        call = calls[id] = ToolCall(id=id, name=storable(raw.get("name") or "unnamed"))
        try:
            if cut_off:
                raise ValueError("your reply was cut off, so this call was not run. Be shorter")
            if len(written) > MAX_CALLS_PER_TURN:
                raise ValueError(f"one turn can make {MAX_CALLS_PER_TURN:,} calls")
            call.arguments = read_arguments(raw.get("args"))
        except ValueError as error:
            call.problem = str(error)
    return list(calls.values())


def _echo(message: AIMessage) -> dict[str, Any]:
    extras = {
        key: value
        for key, value in message.additional_kwargs.items()
        if value is not None and key not in ("tool_calls", "function_call", "refusal", "parsed")
    }
    echo: dict[str, Any] = {"additional_kwargs": extras} if extras else {}
    if isinstance(message.content, list):
        about = message.response_metadata
        echo["content"] = message.content
        echo["response_metadata"] = {
            k: about[k] for k in ("model_provider", "output_version") if k in about
        }
    return json.loads(storable(as_json(echo))) if echo else {}
