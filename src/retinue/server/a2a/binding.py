"""From HTTP to the SDK's JSON-RPC dispatcher."""

import logging
from contextvars import ContextVar

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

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
        response.status_code = caller.http_status or response.status_code
        if caller.http_status in (429, 503):
            response.headers["retry-after"] = "1"
        return response


class _Contexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state[A2ACaller.KEY] = request.state.caller
        return context
