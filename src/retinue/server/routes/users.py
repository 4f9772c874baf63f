"""What a token's users have used, and forgetting one of them."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Query

from retinue.core.identity import Forgotten
from retinue.server.routes import MAX_LISTED, Owner, TheService, Wanted

router = APIRouter(tags=["users"])


@router.get("/stats")
async def stats(
    service: TheService,
    owner: Owner,
    wanted: Wanted,
    last: Annotated[int, Query(ge=1, le=MAX_LISTED)] = MAX_LISTED,
) -> dict[str, Any]:
    """Runs, usage and cost over your latest runs: in all, for each agent and for each user."""
    return (await service.listings.stats(owner, replace(wanted, last=last))).as_dict()


@router.delete("/users/{user:path}")
async def forget(user: str, service: TheService, owner: Owner) -> Forgotten:
    """Remove all that is stored of one of your users. Runs that are at work are cancelled."""
    return await service.forget(owner, user)
