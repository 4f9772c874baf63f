"""Carry a client's requests to a model's server, which the first of them starts."""

import json

import httpx2

from retinue.core.errors import ConfigError
from retinue.core.threads import in_thread
from retinue.models.local.server import Server, server_of


class Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """Each request has a connection of its own, since closing it is what stops llama.cpp."""

    def __init__(self, source: str, context_tokens: int) -> None:
        self._source, self._context_tokens = source, context_tokens

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        server = self._server_for(request)
        transport = httpx2.HTTPTransport(uds=server.socket, verify=False)
        return transport.handle_request(server.request("POST", request.url.path, request.content))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        server = await in_thread(self._server_for, request)
        transport = httpx2.AsyncHTTPTransport(uds=server.socket, verify=False)
        sent = server.request("POST", request.url.path, request.content)
        return await transport.handle_async_request(sent)

    def _server_for(self, request: httpx2.Request) -> Server:
        server = server_of(self._source, self._context_tokens)
        if not server.calls_tools and json.loads(request.content).get("tools"):
            raise ConfigError(
                f"The chat template in {self._source} has no place for tools or for calls of "
                "them, which every agent needs. Use a GGUF file of a model that calls tools."
            )
        return server
