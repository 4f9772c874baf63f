"""The SDK's server for one owner, on whichever transport."""

import asyncio
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from pydantic import ValidationError

from retinue.core.validation import describe
from retinue.server.addresses import base_url
from retinue.server.chat.connection import unless
from retinue.server.chat.turn import ChatTurn
from retinue.server.mcp.asking import Asking, AskResult
from retinue.server.mcp.tool import TOOL_NAME, AskArguments, ask_tool, error_result
from retinue.server.refusals import explained
from retinue.server.service import Service

CALL_ENDED = "retinue.call_ended"
"""In an HTTP request's scope, the event that is set once no result can reach its sender."""


def mcp_server(service: Service, owner: str | None) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[ask_tool(await service.runner.agents())])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> AskResult:
        if params.name != TOOL_NAME:
            problem = f"There is no tool {params.name[:80]!r}. The one tool is {TOOL_NAME}."
            raise MCPError(types.INVALID_PARAMS, problem)
        ended = context.request.scope[CALL_ENDED] if context.request else asyncio.Event()
        result = await unless(ended.wait(), _ask(service, owner, context, params))
        return result or error_result("The connection was lost, so the run was cancelled.")

    return Server(
        service.runner.roster.settings.name,
        version=version("retinue"),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def _ask(
    service: Service,
    owner: str | None,
    context: ServerRequestContext[Any],
    params: types.CallToolRequestParams,
) -> AskResult:
    """An error is a result, so that the client's model can read it and act on it."""
    try:
        asked = AskArguments.model_validate(params.arguments or {})
    except ValidationError as error:
        return error_result(f"{TOOL_NAME} takes a request and a thread. {describe(error)}")
    server = base_url(context.request) if context.request else None
    try:
        with service.reading.place_for_a_stream(owner):
            async with ChatTurn(service, owner, server) as turn:
                return await Asking(turn, context).ask(asked, params)
    except Exception as error:
        return error_result(explained(error).detail)
