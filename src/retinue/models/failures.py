"""Deciding what the user of a failed call is told, and how long to wait before another."""

import random
from dataclasses import dataclass

from langchain_core.exceptions import ContextOverflowError, ModelError

from retinue.core.errors import RetinueError
from retinue.core.events import ModelReplied
from retinue.core.text import one_line
from retinue.models.bounds import ReplyTooLarge
from retinue.models.connection import Connection
from retinue.models.error_kinds import ErrorKind, kind_of
from retinue.models.openai_models import base_url, uses_responses
from retinue.models.provider_errors import ProviderError, causes, read_error
from retinue.models.replies import BrokenReply

ATTEMPTS = 6
LONGEST_WAIT_SECONDS = 120
_FIRST_WAIT_SECONDS = 0.25
_KEY_KEYWORD = "api_key_env"
_CREDENTIALS = {
    # Where they are not in PROVIDER_API_KEY.
    "google_genai": "GOOGLE_API_KEY",
    "bedrock": "its AWS credentials",
    "bedrock_converse": "its AWS credentials",
}


@dataclass(frozen=True)
class Failure:
    message: str
    passing: bool = False
    retry_after: float = 0
    limited: bool = False
    """The provider asks for fewer calls."""
    overflow: bool = False
    """The prompt was longer than the model reads."""
    billed: ModelReplied | None = None
    error: Exception | None = None
    """What the model's class raised."""

    def wait(self, attempt: int) -> float | None:
        """Seconds until the next attempt, or None if there should be none."""
        if not self.passing or attempt >= ATTEMPTS or self.retry_after > LONGEST_WAIT_SECONDS:
            return None
        backoff = _FIRST_WAIT_SECONDS * 2.0 ** (attempt - 1)
        return self.retry_after + backoff * random.uniform(0.5, 1)


def diagnose(error: Exception, connection: Connection) -> Failure:
    for cause in causes(error):  # an SDK may call it a failed connection
        if isinstance(cause, ReplyTooLarge):
            return Failure(f"{connection.name} failed: {cause}. Check the server and the model.")
    if isinstance(error, RetinueError):
        return Failure(str(error), overflow=isinstance(error, ContextOverflowError))
    reported = read_error(error)
    kind = kind_of(reported)
    if kind == "passing" or (not kind and isinstance(error, ModelError) and error.is_retryable):
        billed = error.billed if isinstance(error, BrokenReply) else None
        said = _explain(None, reported, connection)
        return Failure(
            said,
            passing=True,
            retry_after=reported.retry_after,
            limited=reported.status == 429,
            billed=billed,
        )
    return Failure(_explain(kind, reported, connection), overflow=kind == "too_long")


def _explain(kind: ErrorKind | None, reported: ProviderError, connection: Connection) -> str:
    name, said, setting = connection.name, reported.message.rstrip("."), _key_setting(connection)
    status = f" ({reported.status})" if reported.status else ""
    match kind:
        case "too_long":
            return f"The prompt is too long for {name}."
        case "refused":
            return f"the model refused: {reported.message}"
        case "spent":
            return f"The quota for {name} is used up: {said}. Raise it, or change {setting}."
        case "key" | "forbidden" if setting == _KEY_KEYWORD:
            cause = "wants a key" if kind == "key" else f'says "{said}"'
            return (
                f"{name} {cause}{status}, and an endpoint with its own base_url is sent "
                f"only the one that it names. Set {setting} to the variable that holds it."
            )
        case "key":  # the provider's own words are left out, because some quote the key
            return f"{name} refused the key{status}. Check {setting}."
        case "forbidden":
            return (
                f"{name} denied access{status}: {said}. "
                "Check that your account may use this model, from this region."
            )
        case "model":
            return (
                f"{name} is unknown to its provider, or retired: {said}. "
                "Name another as the team's or the agent's model, or in RETINUE_MODEL."
            )
        case "api":
            fix = "api: responses" if connection.provider else "use_responses_api=True"
            return f"{name} needs the Responses API: {said}. Set `{fix}` on the model."
        case "path":
            fix = ", or set `api: chat` on the model" if _on_responses(connection) else ""
            return f"The server of {name} has no such API{status}: {said}. Check its address{fix}."
    return f"{name} failed: {one_line(reported.text, 500)}"


def _on_responses(connection: Connection) -> bool:
    endpoint = connection.endpoint
    return connection.provider == "openai" and uses_responses(
        endpoint.api, connection.model_name, base_url(endpoint)
    )


def _key_setting(connection: Connection) -> str:
    endpoint, provider = connection.endpoint, connection.provider
    if endpoint.api_key_env or not provider:
        return endpoint.api_key_env or "its API key"
    if endpoint.base_url:
        return _KEY_KEYWORD
    return _CREDENTIALS.get(provider, f"{provider.upper()}_API_KEY")
