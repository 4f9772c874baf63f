"""Requests that recur."""

from fastapi import APIRouter

from retinue.server.bodies import Recurrence
from retinue.server.routes import Owner, TheService
from retinue.storage.service.schedules import Schedule

router = APIRouter(prefix="/schedules", tags=["schedules"])


@router.get("")
async def list_schedules(service: TheService, owner: Owner) -> list[Schedule]:
    return await service.scheduler.all(owner)


@router.put("/{name}")
async def put_schedule(name: str, body: Recurrence, service: TheService, owner: Owner) -> Schedule:
    """Add a schedule, or replace the one of that name."""
    return await service.scheduler.put(owner, name, body)


@router.get("/{name}")
async def get_schedule(name: str, service: TheService, owner: Owner) -> Schedule:
    return await service.scheduler.get(owner, name)


@router.delete("/{name}")
async def delete_schedule(name: str, service: TheService, owner: Owner) -> Schedule:
    """Delete it. A run that it has queued goes on."""
    return await service.scheduler.delete(owner, name)
