"""Checking that a value from outside can be stored as JSON and read back the same."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

from retinue.core.limits import MAX_DIGITS, MAX_NESTING

_TOO_LARGE = 10**MAX_DIGITS


def check_value(value: Any, most_characters: int) -> None:
    """Raise ValueError if a value is too deep or too long, or holds a number that JSON lacks.

    It stops at the first excess, however large the rest is.
    """
    room, waiting = most_characters, [(value, 0)]
    while waiting:
        value, depth = waiting.pop()
        is_collection = isinstance(value, Mapping | list | tuple | set | frozenset)
        room -= len(value) if is_collection or isinstance(value, str | bytes) else 0
        if isinstance(value, int):
            if abs(value) >= _TOO_LARGE:
                raise ValueError(f"it holds a number of over {MAX_DIGITS:,} digits")
            room -= value.bit_length() * 3 // 10  # about its digits
        if room < 0:
            raise ValueError(f"it is over {most_characters:,} characters long")
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"it holds {value}, which is no JSON number")
        if is_collection:
            if depth == MAX_NESTING:
                raise ValueError(f"it is nested over {MAX_NESTING} deep")
            inside = [*value, *value.values()] if isinstance(value, Mapping) else value
            waiting += [(item, depth + 1) for item in inside]


def with_small_integers(value: Any) -> Any:
    """A copy of a JSON value with text for each integer that a LangGraph checkpoint cannot hold."""
    if isinstance(value, dict):
        return {key: with_small_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_small_integers(item) for item in value]
    return str(value) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value


def digest_of(value: Any, length: int) -> str:
    """The first `length` hex digits of the SHA-256 of a JSON value. Stored ids depend on it."""
    written = json.dumps(value, sort_keys=True, default=repr)
    return hashlib.sha256(written.encode()).hexdigest()[:length]
