"""From HTTP to the SDK's JSON-RPC dispatcher."""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from retinue.engine.steps.external.data_parts import with_integers
from retinue.server.a2a.caller import A2ACaller, caller_of
from retinue.server.a2a.card import agent_card
from retinue.server.a2a.handler import Handler
from retinue.server.service import Service

_in_a_call = ContextVar("in_a_call", default=False)

# The SDK logs what callers send, unredacted, and a traceback for each of their mistakes.
for _name in ("a2a.server.routes.jsonrpc_dispatcher", "a2a.compat.v0_3.jsonrpc_adapter"):
    logging.getLogger(_name).addFilter(lambda _: not _in_a_call.get())


class A2AEndpoint:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._dispatcher = JsonRpcDispatcher(Handler(service), _Contexts(), enable_v0_3_compat=True)

    async def card(self, request: Request) -> Response:
        card = await agent_card(self._service, caller_of(request))
        # It depends on the request's headers, so no cache may hand it to another caller.
        return JSONResponse(agent_card_to_dict(card), headers={"cache-control": "no-store"})

    async def call(self, request: Request) -> Response:
        await request.body()  # so that one that is too large gets the guard's refusal
        caller = request.state.caller = caller_of(request)
        token = _in_a_call.set(True)
        try:
            response = await self._dispatcher.handle_requests(request)
        finally:
            _in_a_call.reset(token)
        if isinstance(response, EventSourceResponse):
            response.body_iterator = _events_with_integers(response.body_iterator)
        elif isinstance(response, JSONResponse):
            body = with_integers(json.loads(bytes(response.body)))
            response = JSONResponse(body, response.status_code)
        response.status_code = caller.http_status or response.status_code
        if caller.http_status in (429, 503):
            response.headers["retry-after"] = caller.retry_after
        return response


async def _events_with_integers(events: Any) -> AsyncIterator[Any]:
    """The SDK writes 42 as 42.0, which a caller's typed decoder may refuse."""
    async with aclosing(events):
        async for event in events:
            yield {**event, "data": json.dumps(with_integers(json.loads(event["data"])))}


class _Contexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state[A2ACaller.KEY] = request.state.caller
        return context
