"""Carry a client's requests to a model's server, which the first of them starts."""

import json
from typing import Any

import httpx2

from retinue.core.errors import ConfigError
from retinue.core.threads import in_thread
from retinue.models.local.server import server_of

# After a blank line SmolLM makes up its call's result. llama.cpp allows no prose there, and would
# force one more call out of it, over and over.
_CALLS_END = "</tool_call>\n\n"


class Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """Gives each request a connection of its own, since closing that is what stops llama.cpp."""

    def __init__(self, source: str, context_tokens: int) -> None:
        self._source, self._context_tokens = source, context_tokens

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        socket, request = self._prepared(request)
        return httpx2.HTTPTransport(uds=socket, verify=False).handle_request(request)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        socket, request = await in_thread(self._prepared, request)
        transport = httpx2.AsyncHTTPTransport(uds=socket, verify=False)
        return await transport.handle_async_request(request)

    def _prepared(self, request: httpx2.Request) -> tuple[str | None, httpx2.Request]:
        server = server_of(self._source, self._context_tokens)
        body = _as_taken(json.loads(request.content))
        if body.get("tools") and not server.calls_tools:
            raise ConfigError(
                f"The chat template in {self._source} has no place for tools or for calls of "
                "them, which every agent needs. Use a GGUF file of a model that calls tools."
            )
        if body.get("tools") and server.has_our_template:
            given = body.get("stop") or []
            body["stop"] = [_CALLS_END, *([given] if isinstance(given, str) else given)]
        if server.prefixes:
            server.prefixes.prepare(body)
        return server.socket, server.request(request.url.path, body)


def _as_taken(body: dict[str, Any]) -> dict[str, Any]:
    """llama.cpp cannot require one tool by its name, and tells a template of no such choice."""
    if isinstance(choice := body.get("tool_choice"), dict):
        name = choice["function"]["name"]
        named = [tool for tool in body["tools"] if tool["function"]["name"] == name]
        body = body | {"tools": named, "tool_choice": "required"}
    told = {"tool_choice": body.get("tool_choice", "auto"), **body.get("chat_template_kwargs", {})}
    return body | {"chat_template_kwargs": told}
