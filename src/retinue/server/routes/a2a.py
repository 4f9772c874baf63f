"""The A2A routes. The SDK is slow to import, so that waits for the first call."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fastapi import APIRouter, Request, Response

from retinue.core.errors import missing_extra
from retinue.core.threads import in_thread
from retinue.server.errors import NotFound
from retinue.server.guard import AGENT_CARD_PATH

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
    state = request.app.state
    if not hasattr(state, "a2a") and not all(map(find_spec, ("a2a", "sse_starlette"))):
        raise NotFound(str(missing_extra("Serving A2A", "a2a")))
    if not hasattr(state, "a2a"):
        module = await in_thread(import_module, "retinue.server.a2a.binding")
        state.a2a = module.A2AEndpoint(state.service)
    return state.a2a
