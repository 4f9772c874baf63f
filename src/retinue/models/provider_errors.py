"""Reading any SDK's exception into one shape, without importing the SDK."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from retinue.core.retry_after import asked_delay
from retinue.core.text import one_line

_CODE_KEYS = ("code", "Code", "type", "status", "error_code", "reason")
_DELAYS = [
    re.compile(r"""retryDelay['"]: ['"]()([\d.]+)(s)"""),  # Gemini's RetryInfo
    # An error inside a stream has no headers, so OpenAI's and Groq's words are all there is.
    re.compile(r"(?:try again|retry) in (?:(\d+)m)?([\d.]+)(ms|s)\b", re.IGNORECASE),
]


@dataclass(frozen=True)
class ProviderError:
    status: int | None
    codes: frozenset[str]
    """The provider's names for the error, and those of the exception's classes, in lower case."""
    text: str
    """The whole text of the exception."""
    message: str
    """The provider's own sentence, where it can be told from the rest."""
    retry_after: float


def read_error(error: BaseException) -> ProviderError:
    chain = list(causes(error))
    body = next(filter(None, map(_body, chain)), {})
    about = body.get("error") or body.get("Error") or body
    about = about if isinstance(about, dict) else {"message": about}
    aws = body.get("ResponseMetadata", {})
    statuses = [getattr(cause, "status_code", None) for cause in chain]
    statuses += [about.get("code"), aws.get("HTTPStatusCode")]  # the former inside a reply of 200
    # On aiohttp the SDK calls every failed connection a timeout, so the cause speaks instead.
    speaker = next((c for c in chain if type(c).__module__.startswith("aiohttp")), error)
    text = str(speaker) or type(speaker).__name__
    said = str(next(filter(None, map(about.get, ("message", "Message", "detail"))), text))
    headers = (getattr(getattr(cause, "response", None), "headers", None) for cause in chain)
    return ProviderError(
        status=next((s for s in statuses if isinstance(s, int) and s >= 400), None),
        codes=frozenset(
            name.lower() for name in (*_codes(about), *(k.__name__ for k in type(error).__mro__))
        ),
        text=text if said[:20] in text else f"{text}: {said}",
        message=one_line(said, 500),
        retry_after=asked_delay(next(filter(None, headers), aws.get("HTTPHeaders", {})))
        or _in_words(text),
    )


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _body(error: BaseException) -> dict[str, Any] | None:
    """Find an error's body where OpenAI's, Anthropic's, Groq's, Google's or AWS's SDK keeps it."""
    held = [getattr(error, name, None) for name in ("body", "details", "response")]
    held = [body[0] if isinstance(body, list) and body else body for body in held]
    if isinstance(held[0], str):
        return {"message": held[0]}
    return next((body for body in (*held, *error.args[:1]) if isinstance(body, dict)), None)


def _codes(about: dict[str, Any]) -> Iterator[str]:
    details = about.get("details")
    for part in (about, *(details if isinstance(details, list) else [details])):
        if isinstance(part, dict):
            yield from (part[key] for key in _CODE_KEYS if isinstance(part.get(key), str))


def _in_words(text: str) -> float:
    for found in filter(None, (pattern.search(text) for pattern in _DELAYS)):
        minutes, amount, unit = found.groups()
        with suppress(ValueError):
            return 60 * int(minutes or 0) + float(amount) / (1000 if unit == "ms" else 1)
    return 0
