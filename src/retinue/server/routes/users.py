"""What a token's users have used, and forgetting one of them."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from retinue.core.identity import Forgotten
from retinue.server.routes import Owner, TheService
from retinue.server.routes.runs import MAX_LISTED
from retinue.storage.store import RunFilter

router = APIRouter(tags=["users"])


@router.get("/stats")
async def stats(
    service: TheService,
    owner: Owner,
    user: str | None = None,
    last: Annotated[int, Query(ge=1, le=MAX_LISTED)] = MAX_LISTED,
) -> dict[str, Any]:
    """Runs, usage and cost over your latest runs: in all, for each agent and for each user."""
    return (await service.reading.stats(owner, RunFilter(user=user, last=last))).as_dict()


@router.delete("/users/{user:path}")
async def forget(user: str, service: TheService, owner: Owner) -> Forgotten:
    """Remove all that is stored of one of your users. Runs that are at work are cancelled."""
    return await service.forget(owner, user)
