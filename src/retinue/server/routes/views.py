"""Runs as people look at them. The console is built on these routes, and so can your own page."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from pydantic_core import to_json

from retinue.server.listings import WaitingRun
from retinue.server.routes import MAX_LISTED, Owner, TheService
from retinue.server.run_chat import RunChat, chat_of
from retinue.server.viewing import EntryPage, GivenAnswer, questions_for
from retinue.tracing.overview import RunOverview

router = APIRouter(tags=["views"])

_JSON = "application/json"


@router.get("/inbox")
async def inbox(
    service: TheService, owner: Owner, last: Annotated[int, Query(ge=1, le=MAX_LISTED)] = 50
) -> list[WaitingRun]:
    """The latest runs with a question or an approval that you may answer, newest first."""
    return await service.listings.inbox(owner, last)


@router.get(
    "/runs/{id}/overview",
    response_model=RunOverview,
    responses={304: {"description": "It is as it was when it had that `ETag`."}},
)
async def overview(
    id: str, service: TheService, owner: Owner, if_none_match: Annotated[str, Header()] = ""
) -> Response:
    """The run's timeline, agents, figures and files, with its answer rendered as safe HTML."""
    known = if_none_match.removeprefix("W/").strip('"')
    version, content = await service.viewing.overview(owner, id, known)
    headers = {"etag": f'"{version}"', "cache-control": "no-store"}
    return Response(content, 200 if content else 304, headers, _JSON)


@router.get("/runs/{id}/entries", response_model=EntryPage)
async def entries(
    id: str,
    service: TheService,
    owner: Owner,
    task: str | None = None,
    after: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """What was said and done in one task, or in all, past the event `after`."""
    page = await service.viewing.entries(owner, id, task, after)
    return Response(to_json(page), media_type=_JSON)


@router.get("/runs/{id}/messages")
async def messages(id: str, service: TheService, owner: Owner) -> RunChat:
    """What the user and the team have said to each other, and who is working now."""
    now = await service.reading.standing(owner, id)
    return chat_of(now, questions_for(owner, now, service.approvers))


@router.get("/runs/{id}/answers")
async def answers(id: str, service: TheService, owner: Owner) -> dict[str, GivenAnswer]:
    """Who has answered which question, by its id. An approver learns only of the approvals."""
    return await service.viewing.answers(owner, id)
