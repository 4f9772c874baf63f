"""The HTTP routes. Their docstrings are the OpenAPI docs."""

from typing import Annotated

from fastapi import Depends, Request

from retinue.server.service import Service


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _owner(request: Request) -> str | None:
    owner: str | None = request.scope["owner"]
    return owner


TheService = Annotated[Service, Depends(_service)]
Owner = Annotated[str | None, Depends(_owner)]
