"""The MCP route."""

from fastapi import APIRouter, Request, Response

from retinue.server.routes.endpoints import endpoint

router = APIRouter(tags=["mcp"])


@router.post("/mcp")
@router.api_route("/mcp", methods=["GET", "DELETE"], include_in_schema=False)
async def mcp_call(request: Request) -> Response:
    """The team as an MCP server over streamable HTTP, with the tool `ask`."""
    found = await endpoint(request, "mcp.endpoint:McpEndpoint", "MCP", "mcp", ["mcp"])
    reply: Response = await found.call(request)
    return reply
