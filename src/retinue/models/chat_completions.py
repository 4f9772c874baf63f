"""Chat Completions as compatible servers really speak it.

`ChatOpenAI` keeps to what OpenAI documents, and drops or trips over the rest. `RawCompletions`
is behind its `async_client`, where it sees each request and reply as plain JSON.
"""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.exceptions import ModelAPIError
from openai import AsyncOpenAI, AsyncStream, omit

from retinue.core.text import as_json
from retinue.models.echo import CALL_EXTRAS, REASONING_FIELDS, WireFields, current_exchange

Json = dict[str, Any]

REQUEST_OPTIONS = ("extra_headers", "extra_query", "timeout")


@dataclass
class RawReply:
    """What `ChatOpenAI` reads of the SDK's raw response."""

    headers: Any
    content: object

    def parse(self) -> Any:
        return self.content


class ApiResource:
    """Stands in for a resource of the OpenAI SDK, and passes each call to its raw form."""

    def __init__(self, raw: Any) -> None:
        self.with_raw_response = raw

    async def create(self, **payload: Any) -> Any:
        return (await self.with_raw_response.create(**payload)).parse()


class RawCompletions:
    def __init__(self, client: AsyncOpenAI) -> None:
        self._client = client

    async def create(self, *, extra_body: Json | None = None, **body: Any) -> RawReply:
        exchange = current_exchange.get() or WireFields()
        options = {key: body.pop(key) for key in REQUEST_OPTIONS if key in body}
        _send_back(body["messages"], exchange)
        # Under `extra_body`, the SDK sends the messages without walking through their types.
        raw = await self._client.chat.completions.with_raw_response.create(
            model=body["model"],
            messages=cast(Any, omit),
            stream=bool(body.get("stream")),
            extra_body=in_order(body | (extra_body or {}), "messages"),
            **options,
        )
        if not body.get("stream"):
            return RawReply(raw.headers, _whole(raw.content, exchange))
        return RawReply(raw.headers, aclosing(_chunks(raw, exchange)))


def in_order(body: Json, growing: str) -> Json:
    """Put the growing field last, so that each request starts with the bytes of the one before."""
    return dict(sorted(body.items(), key=lambda field: field[0] == growing))


def _send_back(messages: list[Json], exchange: WireFields) -> None:
    replies = (message for message in messages if message["role"] == "assistant")
    for message, kept in zip(replies, exchange.to_send_back, strict=False):
        message |= {field: kept[field] for field in REASONING_FIELDS if field in kept}
        extras = kept.get(CALL_EXTRAS, ())
        for call, extra in zip(message.get("tool_calls", ()), extras, strict=False):
            call |= extra
    if exchange.last_mark and isinstance(text := messages[-1]["content"], str):
        marked = {"type": "text", "text": text, "cache_control": exchange.last_mark}
        messages[-1]["content"] = [marked]


def _whole(content: bytes, exchange: WireFields) -> Json:
    reply = _checked(json.loads(content))
    for choice in reply.get("choices") or ():
        _tidy(choice["message"], exchange)
        # LangChain would read the arguments less carefully, and put broken calls last.
        calls = exchange.received["tool_calls"] = choice["message"]["tool_calls"]
        choice["message"]["tool_calls"] = [
            call for call in calls if is_an_object(call["function"]["arguments"])
        ]
    return reply


def is_an_object(arguments: str | None) -> bool:
    """Return whether arguments are a JSON object. LangChain raises on any other JSON value."""
    return bool((arguments or "{").lstrip().startswith("{"))


def _checked(reply: Any) -> Json:
    choices = reply.get("choices") if isinstance(reply, dict) else None
    if isinstance(reply, dict) and reply.get("error"):
        raise ValueError(reply["error"])  # as `ChatOpenAI` does
    if not choices or not all(choice.get("message") for choice in choices):
        raise ModelAPIError("its reply has no message")
    return dict(reply)


async def _chunks(raw: Any, exchange: WireFields) -> AsyncGenerator[Json, None]:
    if "json" in raw.headers.get("content-type", ""):  # the server does not stream
        reply = _checked(json.loads(await raw.http_response.aread()))
        for choice in reply["choices"]:
            choice["delta"] = choice.pop("message")
            for place, call in enumerate(choice["delta"].get("tool_calls") or ()):
                call["index"] = place
            _tidy(choice["delta"], exchange)
        yield reply
        return
    last_usage = None
    async with raw.parse(to=AsyncStream[object]) as stream:
        async for chunk in stream:
            # Some servers put a running total on every chunk. Only the last one counts.
            if usage := chunk.pop("usage", None):
                last_usage = {**chunk, "choices": [], "usage": usage}
            for choice in chunk.get("choices") or ():
                choice["delta"] = _tidy(choice.get("delta") or {}, exchange)
            yield chunk
    if last_usage:
        yield last_usage


def _tidy(message: Json, exchange: WireFields) -> Json:
    """Give a message or a delta the documented shape, and note what LangChain would drop."""
    message["role"] = "assistant"
    message["tool_calls"] = [
        call for call in message.get("tool_calls") or () if call.get("function")
    ]
    for call in message["tool_calls"]:
        function = call["function"]
        if not isinstance(function.setdefault("arguments", ""), str | None):
            function["arguments"] = as_json(function["arguments"])
        call["id"] = str(call["id"]) if call.get("id") not in (None, "") else None
        call.setdefault("index", None)
        if function.setdefault("name", None):
            exchange.note_call({key: call[key] for key in ["extra_content"] if call.get(key)})
    exchange.note({key: message.get(key) for key in (*REASONING_FIELDS, "refusal")})
    return message
