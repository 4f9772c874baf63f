"""Every error as a status and `{"detail": the cause and the fix}`."""

import json
import logging

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from retinue.core.errors import Conflict, InputError, RetinueError, StoreError
from retinue.core.text import clip
from retinue.server.errors import Forbidden, NotFound, Overloaded, TooLarge, Unavailable
from retinue.storage.store import Unreadable
from retinue.storage.stored_runs import Unresponsive

logger = logging.getLogger("retinue")

_STATUSES = {
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    Unreadable: 410,
    TooLarge: 413,
    Unresponsive: 503,
    InputError: 422,
    Overloaded: 429,
    Unavailable: 503,
}
_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    503: {"retry-after": "1"},
}


class Refusal(BaseModel):
    detail: str
    """The cause, and the fix."""


def refusal(status: int, detail: str) -> Response:
    body = json.dumps({"detail": clip(detail, 2_000)})  # as ASCII, which any text can be
    return Response(body, status, _HEADERS.get(status), "application/json")


def explain_errors(app: FastAPI) -> None:
    for kind in (RetinueError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _explain)


async def _explain(request: Request, error: Exception) -> Response:
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            response = refusal(status, str(error))
            if isinstance(error, Overloaded):
                response.headers["retry-after"] = error.retry_after
            return response
    match error:
        case RequestValidationError():
            return _invalid(error)
        case HTTPException(status_code=404 | 405):
            asked = f"{request.method} {clip(request.scope['path'], 100)}"
            response = refusal(error.status_code, f"There is no {asked}. /docs lists the routes.")
            response.headers.update(error.headers or {})
            return response
        case HTTPException():
            return refusal(error.status_code, error.detail)
        case ClientDisconnect():
            return refusal(400, "The body was cut short.")
        case StoreError():  # its text names the operator's files and hosts
            logger.error("%s", error)
            return refusal(503, "The server cannot use its store. Its log says why.")
        case RetinueError():
            logger.error("%s", error)
    return refusal(500, "The server failed. Its log says why.")


def _invalid(error: RequestValidationError) -> Response:
    if isinstance(error.body, bytes):
        return refusal(415, "Send the body as JSON, with Content-Type: application/json.")
    sentences = []
    for problem in error.errors()[:5]:
        if problem["type"] == "json_invalid":
            return refusal(400, f"The body is not JSON: {problem['ctx']['error']}.")
        where = ".".join(map(str, problem["loc"][1:]))
        what = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if problem["type"] == "missing":
            sentences.append(f"{where or 'The body'} is missing.")
        else:
            sentences.append(f"{where}: {what}." if where else f"{what[0].upper()}{what[1:]}.")
    return refusal(422, " ".join(sentences))
