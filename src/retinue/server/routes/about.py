"""The server itself: its health, its agents and its metrics."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from retinue.server.routes import TheService

router = APIRouter(tags=["server"])
open_router = APIRouter(tags=["server"])


class AgentSummary(BaseModel):
    name: str
    description: str


@open_router.get("/", include_in_schema=False)
async def home() -> RedirectResponse:
    return RedirectResponse("docs")


@open_router.head("/health", include_in_schema=False)
@open_router.get("/health")
async def health(service: TheService) -> dict[str, str]:
    """200 while the server takes work and its store answers, else 503."""
    service.check_serving()
    await service.queue.busy("")
    return {"status": "ok"}


@router.get("/agents")
async def list_agents(service: TheService) -> list[AgentSummary]:
    agents = await service.runner.agents()
    return [AgentSummary(name=agent.name, description=agent.description) for agent in agents]


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: TheService) -> Response:
    """For Prometheus."""
    queued, undelivered = await service.queue.backlog()
    service.metrics.queued.set(queued)
    service.metrics.undelivered.set(undelivered)
    service.metrics.working.set(len(service.dispatcher.working))
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
