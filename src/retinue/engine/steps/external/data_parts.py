"""A2A data parts that keep their integers, which Protocol Buffers would turn into doubles."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from a2a.helpers import get_data_parts, new_data_part
from a2a.types import a2a_pb2 as a2a

from retinue.core.text import as_json

_EXACT = "retinue.json"
_LARGEST_EXACT = 2**53


def data_part(value: Any, media_type: str | None = None) -> a2a.Part:
    part = new_data_part(value, media_type)
    part.metadata[_EXACT] = as_json(value)
    return part


def data_in(parts: Sequence[a2a.Part]) -> list[Any]:
    return [_exact(part) for part in parts if part.HasField("data")]


def _exact(part: a2a.Part) -> Any:
    with suppress(Exception):  # a stranger's metadata can be anything
        value = json.loads(str(part.metadata[_EXACT]))
        if new_data_part(value).data == part.data:
            return value
    return with_integers(get_data_parts([part])[0])


def with_integers(value: Any) -> Any:
    """JSON has one kind of number, so a whole one that is exact is taken for an integer."""
    if isinstance(value, dict):
        return {key: with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_integers(item) for item in value]
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= _LARGEST_EXACT
    return int(value) if is_whole else value
