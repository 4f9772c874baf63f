"""Who is calling, under which address, and how a refusal is put to them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from a2a.server.context import ServerCallContext
from a2a.utils.errors import A2AError, InternalError, InvalidParamsError, TaskNotFoundError
from pydantic import ValidationError
from starlette.requests import Request

from retinue.core.errors import InputError, StoreError
from retinue.core.text import clip, storable
from retinue.core.validation import describe
from retinue.server.errors import Forbidden, NotFound, Overloaded, Unavailable

logger = logging.getLogger("retinue")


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
    def forwarded(what: str) -> str:
        return request.headers.get(f"x-forwarded-{what}", "").partition(",")[0].strip()

    scheme = forwarded("proto") if forwarded("proto") in ("http", "https") else request.url.scheme
    root = request.scope.get("root_path", "").rstrip("/")
    prefix = forwarded("prefix").rstrip("/")
    path = root if f"{root}/".startswith(f"{prefix}/") else prefix + root
    host = forwarded("host") or request.url.netloc
    return A2ACaller(request.scope["owner"], f"{scheme}://{host}{path}")


@contextmanager
def serving(context: ServerCallContext) -> Iterator[A2ACaller]:
    """Errors inside become A2A's. The SDK would pass on any other's text, whatever it names."""
    caller: A2ACaller = context.state[A2ACaller.KEY]
    try:
        yield caller
    except A2AError:
        raise
    except NotFound as error:
        raise TaskNotFoundError(str(error)) from None
    except InputError as error:
        caller.http_status = 403 if isinstance(error, Forbidden) else None
        raise InvalidParamsError(storable(clip(str(error), 2_000))) from None
    except ValidationError as error:
        raise InvalidParamsError(describe(error)) from None
    except Overloaded as error:
        caller.http_status, caller.retry_after = 429, error.retry_after
        raise InternalError(str(error)) from None
    except Unavailable as error:
        caller.http_status = 503
        raise InternalError(str(error)) from None
    except StoreError as error:
        logger.error("%s", error)
        caller.http_status = 503
        raise InternalError("The server cannot use its store. Its log says why.") from None
    except Exception:
        logger.exception("An A2A call failed.")
        raise InternalError("The server failed. Its log says why.") from None
