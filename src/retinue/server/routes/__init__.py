"""The HTTP routes. Their docstrings are the OpenAPI docs."""

from typing import Annotated

from fastapi import Depends, Query, Request

from retinue.core.run import RunStatus
from retinue.server.service import Service
from retinue.storage.store import RunFilter

MAX_LISTED = 1_000


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _owner(request: Request) -> str | None:
    owner: str | None = request.scope["owner"]
    return owner


async def _wanted(
    thread: str | None = None,
    status: RunStatus | None = None,
    user: Annotated[str | None, Query(description="Empty for the runs that have none.")] = None,
    agent: Annotated[str | None, Query(max_length=200, description="One that took part.")] = None,
    text: Annotated[
        str | None, Query(max_length=200, description="Words in its request or answer, or its id.")
    ] = None,
    before: Annotated[float | None, Query(gt=0, allow_inf_nan=False)] = None,
) -> RunFilter:
    return RunFilter(thread, status, before=before, user=user, agent=agent, text=text)


Wanted = Annotated[RunFilter, Depends(_wanted)]
TheService = Annotated[Service, Depends(_service)]
Owner = Annotated[str | None, Depends(_owner)]
