"""Accepting tool arguments that are malformed, but can only mean one thing."""

import json
import re
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any

from retinue.core.limits import MAX_ARGUMENT_CHARS, MAX_NESTING
from retinue.core.parameter_types import takes_null, takes_only_structures
from retinue.core.text import as_json, storable, unfenced
from retinue.core.values import check_value

_LONGEST_REPAIRED = 50_000
_BETWEEN = re.compile(r"[\s,;]*")
_TWO = re.compile(r"\A\{[^\[]*\}[\s,;]*\{|\}\s*\{")


def read_arguments(written: Any) -> dict[str, Any]:
    """Read a call's arguments. If no reading is sure, raise ValueError with words for the model."""
    try:
        for _ in range(2):  # some models encode twice
            if isinstance(written, str):
                written = _parse(written)
        if written is None:
            return {}
        if not isinstance(written, dict):
            raise ValueError("the arguments must be a JSON object")
    except RecursionError:
        raise ValueError(f"the arguments are nested over {MAX_NESTING} deep") from None
    try:
        check_value(written, MAX_ARGUMENT_CHARS)
    except ValueError as error:
        raise ValueError(f"the arguments cannot be taken: {error}") from None
    text = storable(as_json(written))
    _check_size(text)
    arguments: dict[str, Any] = json.loads(text)
    return arguments


def as_meant(arguments: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any]:
    """Mend a list that a model wrote as JSON text, and a null for an argument that it left out."""
    schemas, definitions = parameters.get("properties", {}), parameters.get("$defs", {})
    read = dict(arguments)
    for name, value in arguments.items():
        is_optional = name in schemas and name not in parameters.get("required", ())
        if value is None and is_optional and not takes_null(schemas[name], definitions):
            del read[name]
        elif isinstance(value, str) and takes_only_structures(schemas.get(name), definitions):
            with suppress(ValueError, RecursionError):  # the tool will say what it takes
                read |= read_arguments({name: _DECODER.decode(value)})
    return read


def calls_in_tags(blocks: Sequence[str]) -> list[dict[str, Any]]:
    """The calls in `<tool_call>` blocks. One that cannot be read is still plainly meant as one."""
    broken = ({"name": "tool_call", "args": block.strip().removesuffix("}")} for block in blocks)
    return [c for block, bad in zip(blocks, broken, strict=True) for c in _calls(block) or [bad]]


def calls_in_text(text: str, offered: Container[str]) -> list[dict[str, Any]]:
    """The calls in a reply that is nothing but calls, written out as JSON instead of made."""
    calls = _calls(text) if unfenced(text).startswith(("{", "[")) else []
    return calls if all(call["name"] in offered for call in calls) else []


def _calls(text: str) -> list[dict[str, Any]]:
    try:
        values = _values(unfenced(text))
    except (ValueError, RecursionError):
        return []
    found = [call for value in values for call in (value if isinstance(value, list) else [value])]
    if not all(map(_is_a_call, found)):
        return []
    return [{"name": c["name"], "args": c.get("arguments", c.get("parameters"))} for c in found]


def _is_a_call(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("name"), str)
        and bool(value.keys() & {"arguments", "parameters"})
        and value.keys() <= {"name", "arguments", "parameters", "id", "type"}
    )


def _parse(text: str) -> Any:
    _check_size(text)
    text = unfenced(text)
    try:
        values = _values(text)
    except json.JSONDecodeError as error:
        # Text that does not close may have lost its end, and a repair would hide that. Of several
        # objects, a repair would keep one.
        is_one_object = text.startswith("{") and text.endswith("}") and not _TWO.search(text)
        if not is_one_object or len(text) > _LONGEST_REPAIRED:
            raise ValueError(f"the arguments are not valid JSON: {error}") from None
        import json_repair

        try:
            repaired = json_repair.loads(text)
        except Exception:  # some odd texts trip the library itself
            raise ValueError(f"the arguments are not valid JSON: {error}") from None
        if as_json(repaired).count(":") < text.count(":"):  # the repair has dropped a value
            raise ValueError(
                "the arguments are not one JSON object with each key once. "
                "Make one call for each object"
            ) from None
        return repaired
    # Some servers send an empty object first, or all of the arguments again.
    first, *others = [value for value in values if value != {}] or values or [None]
    if any(other != first for other in others):
        raise ValueError(f"the arguments are {len(others) + 1} JSON values. Make one call for each")
    return first


def _values(text: str) -> list[Any]:
    """The JSON values that follow each other in the text."""
    values, place = [], 0
    while place < len(text):
        value, place = _DECODER.raw_decode(text, place)
        values.append(value)
        place = _BETWEEN.match(text, place).end()  # type: ignore[union-attr]
    return values


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value and found[key] != value:
            raise ValueError(f"the arguments give {key!r} twice. Make one call for each")
    return found


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_object)


def _check_size(text: str) -> None:
    if len(text) > MAX_ARGUMENT_CHARS:
        raise ValueError(f"the arguments are over {MAX_ARGUMENT_CHARS:,} characters long")
