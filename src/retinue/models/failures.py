"""Telling a provider's passing trouble from what no retry will mend."""

import random
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from langchain_core.exceptions import ContextOverflowError, ModelError, ModelRefusalError

from retinue.core.errors import RetinueError
from retinue.core.text import one_line
from retinue.models.bounds import ReplyTooLarge
from retinue.models.connection import Connection

ATTEMPTS = 6
LONGEST_WAIT_SECONDS = 120
_FIRST_WAIT_SECONDS = 0.25
_KEY_KEYWORD = "api_key_env"

_TOO_LONG = re.compile(
    "maximum context length|context_length_exceeded|exceeds the (available )?context"
    "|exceeds the maximum number of tokens|tokens exceed the configured limit"
    "|prompt is too long|ContextWindowExceededError"
)
# By name, since each SDK has its own HTTP library. A reply that is no JSON was cut on its way.
_PASSING = {"ConnectionError", "TimeoutError", "TransportError", "APIError", "JSONDecodeError"}
_PASSING |= {"ClientResponseError"}  # from aiohttp, for a garbled status line or header


@dataclass(frozen=True)
class Failure:
    message: str
    passing: bool = False
    retry_after: float = 0
    overflow: bool = False
    """The prompt was longer than the model reads."""

    def wait(self, attempt: int) -> float | None:
        """Seconds until the next attempt, or None if there should be none."""
        if not self.passing or attempt >= ATTEMPTS or self.retry_after > LONGEST_WAIT_SECONDS:
            return None
        backoff = _FIRST_WAIT_SECONDS * 2.0 ** (attempt - 1)
        return self.retry_after + backoff * random.uniform(0.5, 1)


def diagnose(error: Exception, connection: Connection) -> Failure:
    for cause in _causes(error):  # an SDK may call it a failed connection
        if isinstance(cause, ReplyTooLarge):
            return Failure(f"{connection.name} failed: {cause}. Check the server and the model.")
    if isinstance(error, RetinueError):
        return Failure(str(error), overflow=isinstance(error, ContextOverflowError))
    name, status, said = connection.name, _status(error), one_line(_said(error), 500)
    code, setting = getattr(error, "code", None), _key_setting(connection)
    if (
        isinstance(error, ContextOverflowError)
        or status == 413
        or (status != 429 and _TOO_LONG.search(f"{code} {said}"))
    ):
        return Failure(f"The prompt is too long for {name}.", overflow=True)
    if (
        isinstance(error, ModelRefusalError)
        or code == "content_filter"
        or (status == 403 and "flagged" in said)
    ):
        return Failure(f"the model refused: {said}")
    if status in (401, 403) or (status == 400 and "API key" in said):
        if setting == _KEY_KEYWORD:
            return Failure(
                f"{name} wants a key ({status}), and an endpoint with its own base_url is sent "
                f"only the one that it names. Set {setting} to the variable that holds it."
            )
        # The provider's own words are left out, because some quote the key.
        return Failure(f"{name} refused the key ({status}). Check {setting}.")
    if code == "insufficient_quota" or status == 402:
        return Failure(f"The quota for {name} is used up. Top it up, or change {setting}.")
    if status:
        passing = status in (408, 409, 429) or status >= 500
    elif isinstance(error, ModelError):
        passing = error.is_retryable
    else:
        passing = any(kind.__name__ in _PASSING for kind in type(error).__mro__)
    return Failure(f"{name} failed: {said or type(error).__name__}", passing, _retry_after(error))


def _said(error: BaseException) -> str:
    """On aiohttp the SDK calls every failed connection a timeout, so the cause speaks instead."""
    return str(next((c for c in _causes(error) if type(c).__module__.startswith("aiohttp")), error))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _status(error: Exception) -> int | None:
    """From the response or, for an error inside a reply of status 200, from its body."""
    body = getattr(error, "body", None) or (error.args[0] if error.args else None)
    found = [
        getattr(error, "status_code", None),
        body.get("code") if isinstance(body, dict) else None,
    ]
    return next((status for status in found if isinstance(status, int)), None)


def _key_setting(connection: Connection) -> str:
    endpoint, provider = connection.endpoint, connection.provider
    if endpoint.api_key_env or not provider:
        return endpoint.api_key_env or "its API key"
    return _KEY_KEYWORD if endpoint.base_url else f"{provider.upper()}_API_KEY"


def _retry_after(error: Exception) -> float:
    headers = getattr(getattr(error, "response", None), "headers", {})
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0
