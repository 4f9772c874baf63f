"""The A2A routes. The SDK is slow to import, so that waits for the first call."""

from typing import Any

from fastapi import APIRouter, Request, Response

from retinue.server.guard import AGENT_CARD_PATH
from retinue.server.routes.endpoints import endpoint

router = APIRouter(tags=["a2a"])


@router.get(AGENT_CARD_PATH, include_in_schema=False)
async def agent_card(request: Request) -> Response:
    card: Response = await (await _binding(request)).card(request)
    return card


@router.post("/a2a")
async def a2a_call(request: Request) -> Response:
    """A2A 1.0 and 0.3 over JSON-RPC. The agent card is at `/.well-known/agent-card.json`."""
    reply: Response = await (await _binding(request)).call(request)
    return reply


async def _binding(request: Request) -> Any:
    needs = ("a2a", "sse_starlette")
    return await endpoint(request, "a2a.binding:A2AEndpoint", "A2A", "a2a", needs)
