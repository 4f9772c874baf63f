"""The server itself: its health, its agents and its metrics."""

import math

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import choose_encoder
from pydantic import BaseModel

from retinue.core.errors import StoreError
from retinue.server.readiness import OK, promptly
from retinue.server.routes import Owner, TheService

router = APIRouter(tags=["server"])
open_router = APIRouter(tags=["server"])


class AgentSummary(BaseModel):
    name: str
    description: str


class CallerRights(BaseModel):
    name: str | None
    """That of your token; null on a server without tokens."""
    approves: list[str]
    """The owners whose approvals you may answer."""


class ReadinessReport(BaseModel):
    status: str
    """`ok`, or `down` if any check fails."""
    checks: dict[str, str]
    """For each thing that runs depend on, `ok` or what is wrong."""


@open_router.head("/health", include_in_schema=False)
@open_router.get("/health")
async def health(service: TheService) -> dict[str, str]:
    """200 while the server takes work and its store answers, else 503."""
    service.check_serving()
    await promptly(service.queue.progress(""))
    return {"status": OK}


@open_router.head("/ready", include_in_schema=False)
@open_router.get("/ready", responses={503: {"model": ReadinessReport, "description": "Not ready"}})
async def ready(service: TheService, response: Response) -> ReadinessReport:
    """200 if a run that was submitted now could be done, else 503 with what is down."""
    checks = {"server": OK if service.state == "serving" else "It is shutting down."}
    checks |= await service.readiness.checks()
    is_ready = {*checks.values()} == {OK}
    response.status_code = 200 if is_ready else 503
    return ReadinessReport(status=OK if is_ready else "down", checks=checks)


@router.get("/me")
async def me(service: TheService, owner: Owner) -> CallerRights:
    """Who the server takes you for."""
    approves = [
        each for each in service.owners if each and service.approvers.may_approve(owner, each)
    ]
    return CallerRights(name=owner, approves=approves)


@router.get("/agents")
async def list_agents(service: TheService) -> list[AgentSummary]:
    agents = await service.runner.agents()
    return [AgentSummary(name=agent.name, description=agent.description) for agent in agents]


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: TheService, request: Request) -> Response:
    """For Prometheus. It answers while the store is down too."""
    gauges = service.metrics
    try:
        queued, undelivered = await promptly(service.queue.backlog())
    except StoreError:
        gauges.queued.set(math.nan)
        gauges.undelivered.set(math.nan)
        gauges.store_up.set(0)
    else:
        gauges.queued.set(queued)
        gauges.undelivered.set(undelivered)
        gauges.store_up.set(1)
    gauges.working.set(len(service.dispatcher.working))
    gauges.streams.set(service.reading.streams.total())
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(gauges.registry), media_type=content_type)
