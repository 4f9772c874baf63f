"""The AG-UI route."""

from typing import Any

from fastapi import APIRouter, Request, Response

from retinue.server.routes.endpoints import endpoint

router = APIRouter(tags=["ag-ui"])


@router.post("/ag-ui")
async def ag_ui_run(body: dict[str, Any], request: Request) -> Response:
    """The team as an AG-UI 1.0 agent. It takes a `RunAgentInput`, and streams the run's events."""
    found = await endpoint(request, "ag_ui.endpoint:AgUiEndpoint", "AG-UI", "ag-ui", ["ag_ui"])
    reply: Response = found.run(request, body)
    return reply
