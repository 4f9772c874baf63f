"""Telling a provider's passing trouble from what no retry will mend."""

import random
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from langchain_core.exceptions import ContextOverflowError, ModelError

from retinue.core.errors import RetinueError
from retinue.core.text import one_line
from retinue.models.connection import Connection

ATTEMPTS = 6
LONGEST_WAIT_SECONDS = 120
_FIRST_WAIT_SECONDS = 0.25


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
    if isinstance(error, ContextOverflowError):
        return Failure(f"The prompt is too long for {connection.name}.", overflow=True)
    if isinstance(error, RetinueError):
        return Failure(str(error))
    status = getattr(error, "status_code", None)
    if status in (401, 403):
        # The provider's own words are left out, because some quote the key.
        return Failure(
            f"{connection.name} refused the key ({status}). Check {_key_setting(connection)}."
        )
    said = f"{connection.name} failed: {one_line(str(error), 500) or type(error).__name__}"
    if getattr(error, "code", None) == "insufficient_quota" or status == 402:
        return Failure(
            f"{said}. The quota is used up: top up, or change {_key_setting(connection)}."
        )
    if isinstance(status, int):
        passing = status in (408, 409, 429) or status >= 500
    elif isinstance(error, ModelError):
        passing = error.is_retryable
    else:
        names = {kind.__name__ for kind in type(error).__mro__}
        passing = bool(
            names & {"ConnectionError", "TimeoutError", "TransportError", "APIConnectionError"}
        )
    return Failure(said, passing, _retry_after(error))


def _key_setting(connection: Connection) -> str:
    usual = f"{connection.provider.upper()}_API_KEY" if connection.provider else "its API key"
    return connection.endpoint.api_key_env or usual


def _retry_after(error: Exception) -> float:
    value = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "0")
    try:
        return max(0, float(value))
    except ValueError:
        try:
            return max(0, parsedate_to_datetime(value).timestamp() - time.time())
        except ValueError:
            return 0
