"""Submitting runs, following them, and steering them."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from retinue.core.errors import InputError
from retinue.core.record import ROOT
from retinue.core.run import Run, RunSummary, Task
from retinue.server.bodies import (
    AddedTask,
    Answers,
    Cancellation,
    MapSubmission,
    Resumption,
    Submission,
    UserMessage,
)
from retinue.server.frames import KEEP_ALIVE_SECONDS, PIECE_BYTES, EventFrame, in_pieces
from retinue.server.routes import MAX_LISTED, Owner, TheService, Wanted

MAX_WAIT_SECONDS = 60

router = APIRouter(prefix="/runs", tags=["runs"])

Key = Annotated[
    str | None,
    Header(min_length=1, max_length=256, description="Makes it safe to send the request again."),
]


@router.post("", status_code=202)
async def submit(
    body: Submission,
    service: TheService,
    owner: Owner,
    request: Request,
    response: Response,
    idempotency_key: Key = None,
) -> Run:
    """Queue a run, or the answer to what its thread's last run has asked.

    From this answer on, it outlives any crash of the server.
    """
    run = await service.submit(owner, body, idempotency_key)
    response.headers["location"] = f"{request.url.path}/{run.id}"
    return run


@router.post("/maps", status_code=202)
async def submit_map(
    body: MapSubmission, service: TheService, owner: Owner, idempotency_key: Key = None
) -> Run:
    """Queue a run that does a task for each row. Each of its tasks has its `row`'s number."""
    return await service.submit_map(owner, body, idempotency_key)


@router.get("", response_model_exclude={"__all__": {*RunSummary.INTERNAL, "owner"}})
async def list_runs(
    service: TheService,
    owner: Owner,
    wanted: Wanted,
    last: Annotated[int, Query(ge=1, le=MAX_LISTED)] = 100,
) -> list[RunSummary]:
    """The latest runs, oldest first. For earlier ones, pass the first's `started` as `before`."""
    return await service.listings.latest(owner, replace(wanted, last=last))


@router.get("/{id}", response_model=Run)
async def get_run(
    id: str,
    service: TheService,
    owner: Owner,
    wait: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS)] = 0,
) -> Response:
    """The run as it stands. With `wait`, once it rests or after that many seconds."""
    body = (await service.reading.wait(owner, id, wait)).as_json
    if len(body) <= PIECE_BYTES:
        return Response(body, media_type="application/json")
    headers = {"content-length": str(len(body))}
    return StreamingResponse(_sent_in_pieces(body), headers=headers, media_type="application/json")


async def _place_for_a_stream(service: TheService, owner: Owner) -> AsyncIterator[None]:
    with service.reading.place_for_a_stream(owner):
        yield


@router.get(
    "/{id}/events",
    response_class=StreamingResponse,
    dependencies=[Depends(_place_for_a_stream)],
    responses={
        200: {"content": {"text/event-stream": {}}},
        204: {"description": "The run rests, and has no more events."},
    },
)
async def follow(
    id: str,
    service: TheService,
    owner: Owner,
    last_event_id: Annotated[int, Header(ge=0)] = 0,
) -> Response:
    """The run's events, from the first or from after `Last-Event-ID`, until it rests."""
    now = await service.reading.standing(owner, id)
    if last_event_id > now.length:
        raise InputError(f"Run {id} has {now.length} events, so none has the id {last_event_id}.")
    if last_event_id == now.length and now.run.status not in ("queued", "running"):
        return Response(status_code=204)  # which tells a browser not to reconnect
    headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
    events = service.reading.events(id, last_event_id)
    return StreamingResponse(_stream(events), headers=headers, media_type="text/event-stream")


@router.post("/{id}/answers", status_code=202)
async def answer(
    id: str, body: Answers, service: TheService, owner: Owner, idempotency_key: Key = None
) -> Run:
    """Answer any of the run's open questions. An approval takes an approver's token."""
    return await service.answer(owner, id, body, idempotency_key)


@router.post("/{id}/resume", status_code=202)
async def resume(
    id: str,
    service: TheService,
    owner: Owner,
    body: Resumption | None = None,
    idempotency_key: Key = None,
) -> Run:
    """Carry on a run that is partial, failed, stopped or cancelled. Nothing finished repeats."""
    return await service.resume(owner, id, body or Resumption(), idempotency_key)


@router.post("/{id}/cancel")
async def cancel(
    id: str,
    service: TheService,
    owner: Owner,
    body: Cancellation | None = None,
    task: str | None = None,
) -> Run:
    """Stop the run, which can then be resumed, or the one subtask that the body or query names."""
    task = task if body is None or body.task is None else body.task
    if task is None or task == ROOT:
        return await service.cancel(owner, id)
    return await service.cancel_task(owner, id, task)


@router.post("/{id}/messages", status_code=202)
async def send(
    id: str, body: UserMessage, service: TheService, owner: Owner, idempotency_key: Key = None
) -> Run:
    """Send a message to a run that is at work or paused. Its tasks read it on their next turn."""
    return await service.send(owner, id, body, idempotency_key)


@router.post("/{id}/tasks", status_code=202)
async def add_task(
    id: str, body: AddedTask, service: TheService, owner: Owner, idempotency_key: Key = None
) -> Task:
    """Add a subtask to a run that is at work or paused. The run's answer takes its result in."""
    return await service.add_task(owner, id, body, idempotency_key)


async def _sent_in_pieces(body: bytes) -> AsyncIterator[bytes]:
    for piece in in_pieces(body):
        yield piece
        await asyncio.sleep(0)


async def _stream(events: AsyncGenerator[list[EventFrame], None]) -> AsyncIterator[bytes]:
    last_sent = time.monotonic()
    async with aclosing(events):
        async for frames in events:
            if frames:
                for piece in in_pieces(b"".join(frame.encoded for frame in frames)):
                    yield piece
            elif time.monotonic() - last_sent >= KEEP_ALIVE_SECONDS:
                yield b": still at work\n\n"
            else:
                continue
            last_sent = time.monotonic()
