"""The routes of OpenAI's Chat Completions."""

from typing import Any

from fastapi import APIRouter, Request, Response

from retinue.server.openai.parameters import CompletionRequest
from retinue.server.routes.endpoints import endpoint
from retinue.server.routes.runs import Key

router = APIRouter(prefix="/v1", tags=["openai"])


@router.post("/chat/completions")
async def complete_chat(
    body: CompletionRequest, request: Request, idempotency_key: Key = None
) -> Response:
    """The team as an OpenAI model. It never takes a message for an approval."""
    reply: Response = (await _endpoint(request)).complete(request, body, idempotency_key)
    return reply


@router.get("/models")
async def list_models(request: Request) -> dict[str, Any]:
    """The one model, which has the team's name."""
    return {"object": "list", "data": [(await _endpoint(request)).model()]}


@router.get("/models/{name:path}")
async def get_model(name: str, request: Request) -> dict[str, Any]:
    model: dict[str, Any] = (await _endpoint(request)).model(name)
    return model


async def _endpoint(request: Request) -> Any:
    return await endpoint(request, "openai.endpoint:OpenAIEndpoint", "Chat Completions", "server")
