"""Guards: a user's functions that pass, replace or refuse a request or an answer."""

import inspect
import json
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

from pydantic import BaseModel

from retinue.core.caller import Caller
from retinue.core.errors import Refused
from retinue.core.text import as_json, storable
from retinue.core.threads import call_either
from retinue.core.validation import OneOrMany, settings
from retinue.core.wording import Wording

logger = logging.getLogger("retinue")

Guard = Callable[..., Any]

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)


@settings
class Guards:
    """The guards of a team or an agent.

    Each is `f(text)` or `f(text, caller)`, and returns None or another text, or refuses.
    """

    _: KW_ONLY
    request: Annotated[Sequence[Guard], OneOrMany] = ()
    answer: Annotated[Sequence[Guard], OneOrMany] = ()


REFUSED_BY_A_GUARD = "a guard refused"


class GuardStop(BaseModel, frozen=True):
    """Why a guard stopped a task."""

    reason: str
    answer: str | None = None
    """The message of the guard's `Refused`. A guard that crashed has none."""


async def pass_guards(
    guards: Sequence[Guard],
    kind: Literal["request", "answer"],
    text: str,
    caller: Callable[[], Awaitable[Caller]],
    wording: Wording,
) -> str | GuardStop:
    """The text as the last guard leaves it, or why it may not pass."""
    for guard in guards:
        name = getattr(guard, "__name__", type(guard).__name__)
        try:
            said = await call_either(guard, text, *([await caller()] if asks_who(guard) else []))
        except Refused as refusal:
            message = storable(str(refusal)) or wording.refused
            return GuardStop(reason=f"{REFUSED_BY_A_GUARD} the {kind}: {message}", answer=message)
        except Exception as error:  # its message may quote the text, so only the log has that
            logger.exception("The %s guard %s failed.", kind, name)
            return GuardStop(reason=f"the {kind} guard {name} raised {type(error).__name__}")
        if not isinstance(said, str | None):
            given = type(said).__name__
            return GuardStop(reason=f"the {kind} guard {name} gave a {given}, not None or a text")
        text = text if said is None else storable(said)
    return text


def unescaped(text: str) -> str:
    """JSON with each character of its strings written out, so that no escape hides a match."""
    return _with_strings(text, lambda s: '"' + s.replace("\\", "\\\\").replace('"', '\\"') + '"')


def escaped(text: str) -> str:
    """The inverse of `unescaped`."""
    return _with_strings(text, as_json)


def _with_strings(text: str, write: Callable[[str], str]) -> str:
    def rewritten(found: re.Match[str]) -> str:
        try:
            return storable(write(json.loads(found[0], strict=False)))
        except ValueError:
            return found[0]

    return _JSON_STRING.sub(rewritten, text)


def asks_who(guard: Guard) -> bool:
    try:
        parameters = list(inspect.signature(guard).parameters.values())[1:2]
    except (TypeError, ValueError):  # a built-in function may have no signature
        return False
    return any(
        each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        and (
            each.default is each.empty or each.name == "caller" or "Caller" in str(each.annotation)
        )
        for each in parameters
    )
