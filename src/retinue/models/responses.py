"""The Responses API, read before `ChatOpenAI` reads it.

`ChatOpenAI` raises on a call whose arguments are no object, and keeps no code of a response that
failed. `ResponsesClient` is its `root_async_client`, and so sees each response first.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from types import SimpleNamespace
from typing import Any

from openai import APIError, AsyncOpenAI

from retinue.core.text import as_json
from retinue.models.chat_completions import (
    REQUEST_OPTIONS,
    ApiResource,
    Json,
    RawReply,
    in_order,
    is_an_object,
)
from retinue.models.echo import WHOLE_TEXTS, WireFields, current_exchange

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesClient:
    def __init__(self, client: AsyncOpenAI) -> None:
        self._client = client
        self.responses = ApiResource(_RawResponses(client))
        self.with_raw_response = SimpleNamespace(responses=self.responses.with_raw_response)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_client"), name)


class _RawResponses:
    def __init__(self, client: AsyncOpenAI) -> None:
        self._client = client

    async def parse(self, **payload: Any) -> Any:
        """Pass on the call of a model that has a `response_format` bound to it."""
        return await self._client.responses.with_raw_response.parse(**payload)

    async def create(self, *, extra_body: Json | None = None, **body: Any) -> RawReply:
        exchange = current_exchange.get() or WireFields()
        options = {key: body.pop(key) for key in REQUEST_OPTIONS if key in body}
        # Under `extra_body`, the SDK sends the input without walking through its types.
        raw: Any = await self._client.responses.with_raw_response.create(
            model=body["model"],
            stream=bool(body.get("stream")),
            extra_body=in_order(body | (extra_body or {}), "input"),
            **options,
        )
        if body.get("stream"):
            return RawReply(raw.headers, aclosing(_events(raw, exchange)))
        return RawReply(raw.headers, _read(raw.parse(), raw, exchange))


async def _events(raw: Any, exchange: WireFields) -> AsyncGenerator[Any, None]:
    async with raw.parse() as stream:
        async for event in stream:
            if event.type == "error":
                raise _failure(getattr(event, "error", event), raw)
            if event.type in _LAST_EVENTS:
                _read(event.response, raw, exchange)
            elif getattr(getattr(event, "item", None), "type", None) == "function_call":
                _as_text(event.item)
            yield event


def _read(response: Any, raw: Any, exchange: WireFields) -> Any:
    if isinstance(response, str):  # the SDK could not read it as JSON
        raise APIError("its reply is no response", raw.http_request, body=None)
    if response.error or response.status == "failed" or response.output is None:
        raise _failure(response.error, raw)
    for item in response.output:
        if item.type == "function_call":
            function = {"name": item.name, "arguments": _as_text(item)}
            made = {"id": item.call_id, "function": function}
            exchange.received.setdefault("tool_calls", []).append(made)
            if not is_an_object(item.arguments):
                item.arguments = ""
    said: dict[bool, list[str]] = {True: [], False: []}
    for item in response.output:
        parts = (item.content or ()) if item.type == "message" else ()
        if text := "".join(part.text or "" for part in parts if part.type == "output_text"):
            said[getattr(item, "phase", None) == "commentary"].append(text)
    if any(said.values()):
        texts = {"answer": "".join(said[False]), "commentary": "\n\n".join(said[True])}
        exchange.received[WHOLE_TEXTS] = texts
    return response


def _as_text(call: Any) -> str:
    """A gateway may send the arguments as an object, or not at all."""
    if not isinstance(call.arguments, str):
        call.arguments = "" if call.arguments is None else as_json(call.arguments)
    return str(call.arguments)


def _failure(error: Any, raw: Any) -> APIError:
    body = error.to_dict(warnings=False) if hasattr(error, "to_dict") else error
    said = body.get("message") if isinstance(body, dict) else body
    return APIError(str(said or "its response failed"), raw.http_request, body=body)
