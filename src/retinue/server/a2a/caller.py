"""Who is calling, under which address, and how a refusal is put to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from a2a.server.context import ServerCallContext
from a2a.utils.errors import A2AError, InternalError, InvalidParamsError, TaskNotFoundError
from pydantic import ValidationError
from starlette.requests import Request

from retinue.core.errors import InputError
from retinue.core.validation import describe
from retinue.server.addresses import base_url
from retinue.server.errors import NotFound
from retinue.server.refusals import explained


@dataclass
class A2ACaller:
    KEY: ClassVar[str] = "retinue"

    owner: str | None
    base_url: str
    """Where this caller reaches the server. It is only ever told back to the same caller."""
    http_status: int | None = None
    """For a refusal that A2A has no error for: one that will pass, or a right that is lacking."""
    retry_after: str = "1"


def caller_of(request: Request) -> A2ACaller:
    return A2ACaller(request.scope["owner"], base_url(request))


@contextmanager
def serving(context: ServerCallContext) -> Iterator[A2ACaller]:
    """Errors inside become A2A's. The SDK would pass on any other's text, whatever it names."""
    caller: A2ACaller = context.state[A2ACaller.KEY]
    try:
        yield caller
    except A2AError:
        raise
    except ValidationError as error:
        raise InvalidParamsError(describe(error)) from None
    except Exception as error:
        status, detail, retry_after = explained(error)
        if status in (403, 429, 503):
            caller.http_status, caller.retry_after = status, retry_after or "1"
        if isinstance(error, NotFound):
            raise TaskNotFoundError(detail) from None
        kind = InvalidParamsError if isinstance(error, InputError) else InternalError
        raise kind(detail) from None
