"""Every error as a status and `{"detail": the cause and the fix}`, or under /v1 as OpenAI's."""

import json
import logging
from typing import Any, NamedTuple

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Scope

from retinue.core.errors import (
    Conflict,
    InputError,
    RetinueError,
    StoreError,
    without_install_command,
)
from retinue.core.text import clip, storable
from retinue.server.addresses import own_path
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
_OPENAI_KINDS = {
    401: ("authentication_error", "invalid_api_key"),
    403: ("permission_error", None),
    404: ("invalid_request_error", "not_found"),
    413: ("invalid_request_error", "request_too_large"),
    429: ("rate_limit_error", "rate_limit_exceeded"),
}
_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    503: {"retry-after": "1"},
}


class Refusal(BaseModel):
    detail: str
    """The cause, and the fix."""


class Explanation(NamedTuple):
    """An error as a caller may be told it, in whichever protocol."""

    status: int
    detail: str
    retry_after: str | None = None


_FAILED = Explanation(500, "The server failed. Its log says why.")


def explained(error: Exception) -> Explanation:
    """What the caller must not read goes to the log."""
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            wait = error.retry_after if isinstance(error, Overloaded) else None
            return Explanation(status, storable(clip(without_install_command(error), 2_000)), wait)
    # A RetinueError's own text says it all. That of a StoreError names files and hosts.
    logger.error("%s", error, exc_info=None if isinstance(error, RetinueError) else error)
    if isinstance(error, StoreError):
        return Explanation(503, "The server cannot use its store. Its log says why.")
    return _FAILED


def refusal(scope: Scope, status: int, detail: str, retry_after: str | None = None) -> Response:
    body: dict[str, Any] = {"detail": (detail := clip(detail, 2_000))}
    headers = _HEADERS.get(status, {}) | ({"retry-after": retry_after} if retry_after else {})
    if f"{own_path(scope)}/".startswith("/v1/"):
        body = as_openai_error(status, detail)
        if status not in (429, 503):  # OpenAI's clients would try a 409 or a 500 again
            headers["x-should-retry"] = "false"
    # As ASCII, which any text can be.
    return Response(json.dumps(body), status, headers, "application/json")


def as_openai_error(status: int, message: str) -> dict[str, Any]:
    other = "server_error" if status >= 500 else "invalid_request_error"
    kind, code = _OPENAI_KINDS.get(status, (other, None))
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def explain_errors(app: FastAPI) -> None:
    for kind in (RetinueError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _explain)


async def _explain(request: Request, error: Exception) -> Response:
    scope = request.scope
    match error:
        case RequestValidationError():
            return refusal(scope, *_invalid(error))
        case HTTPException(status_code=404 | 405):
            asked = f"{request.method} {clip(scope['path'], 100)}"
            detail = f"There is no {asked}. /docs lists the routes."
            response = refusal(scope, error.status_code, detail)
            response.headers.update(error.headers or {})
            return response
        case HTTPException():
            return refusal(scope, error.status_code, error.detail)
        case ClientDisconnect():
            return refusal(scope, 400, "The body was cut short.")
        case RetinueError():
            return refusal(scope, *explained(error))
    return refusal(scope, *_FAILED)  # it is raised on, and the ASGI server logs it


def _invalid(error: RequestValidationError) -> Explanation:
    if isinstance(error.body, bytes):
        return Explanation(415, "Send the body as JSON, with Content-Type: application/json.")
    sentences = []
    for problem in error.errors()[:5]:
        if problem["type"] == "json_invalid":
            return Explanation(400, f"The body is not JSON: {problem['ctx']['error']}.")
        where = ".".join(map(str, problem["loc"][1:]))
        what = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if problem["type"] == "missing":
            sentences.append(f"{where or 'The body'} is missing.")
        else:
            sentences.append(f"{where}: {what}." if where else f"{what[0].upper()}{what[1:]}.")
    return Explanation(422, " ".join(sentences))
