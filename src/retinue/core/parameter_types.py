"""What a tool's JSON Schema says about the values that each of its parameters takes."""

from dataclasses import dataclass, field
from typing import Any

from retinue.core.limits import MAX_NESTING
from retinue.core.text import as_json

MEMBER_NAMES = "x-member-names"
"""The key under which a schema may list the names of a Python enum's members."""

_MOST_INDIRECTIONS = 4


@dataclass
class ParameterType:
    """The kinds of value that a parameter takes. For a list, they are those of its items."""

    text: bool = False
    number: bool = False
    flag: bool = False
    null: bool = False
    options: list[str] = field(default_factory=list)
    is_list: bool = False
    format: str | None = None
    """What the parameter's text stands for, such as "date" or "uri"."""

    def __str__(self) -> str:
        kinds = {
            f"text in the format {self.format}" if self.format else "text": self.text,
            "a number": self.number,
            "true or false": self.flag,
            "one of some fixed values": self.options,
        }
        return " or ".join(name for name, taken in kinds.items() if taken) or "an object"


def parameter_types(parameters: dict[str, Any]) -> dict[str, ParameterType]:
    kinds = {name: ParameterType() for name in parameters.get("properties", ())}
    for name, kind in kinds.items():
        _widen(kind, parameters["properties"][name], parameters.get("$defs", {}), set())
        schema = parameters["properties"][name]
        if isinstance(schema, dict):
            kind.null |= schema.get("default", ...) is None
            kind.options += schema.get(MEMBER_NAMES, ())
    return kinds


def takes_only_structures(schema: Any, definitions: dict[str, Any], depth: int = 0) -> bool:
    """Whether a parameter takes nothing but a list, an object or null."""
    if not isinstance(schema, dict) or depth > _MOST_INDIRECTIONS:
        return False
    if given := schema.get("type"):
        return {*([given] if isinstance(given, str) else given)} <= {"array", "object", "null"}
    parts = _parts(schema, definitions)
    return bool(parts) and all(takes_only_structures(p, definitions, depth + 1) for p in parts)


def takes_null(schema: Any, definitions: dict[str, Any], depth: int = 0) -> bool:
    if not isinstance(schema, dict) or depth > _MOST_INDIRECTIONS:
        return True
    if given := schema.get("type"):
        return "null" in given
    if parts := _parts(schema, definitions):
        return any(takes_null(part, definitions, depth + 1) for part in parts)
    return None in schema.get("enum", [schema.get("const")])


def _parts(schema: dict[str, Any], definitions: dict[str, Any]) -> list[Any]:
    """The schemas that this one combines or refers to."""
    parts = [part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ())]
    if reference := schema.get("$ref"):
        parts.append(definitions.get(reference.rpartition("/")[2]))
    return parts


def _widen(kind: ParameterType, schema: Any, definitions: dict[str, Any], seen: set[str]) -> None:
    """Add what the schema allows to `kind`."""
    schema = schema if isinstance(schema, dict) else {}
    given = schema.get("type", [])
    types = [given] if isinstance(given, str) else given
    parts = [part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ())]
    if reference := schema.get("$ref"):
        if reference not in seen and len(seen) < MAX_NESTING:
            seen.add(reference)
            parts.append(definitions.get(reference.rpartition("/")[2]))
    elif "enum" in schema or "const" in schema:
        options = schema.get("enum", [schema.get("const")])
        kind.options += [each if isinstance(each, str) else as_json(each) for each in options]
        kind.null |= None in options
        kind.flag |= any(isinstance(each, bool) for each in options)
        kind.number |= any(type(each) in (int, float) for each in options)
    elif not (types or parts):
        kind.text = kind.number = kind.flag = kind.null = True
    else:
        kind.text |= "string" in types
        kind.number |= "number" in types or "integer" in types
        kind.flag |= "boolean" in types
        kind.null |= "null" in types
        kind.format = schema.get("format", kind.format) if "string" in types else kind.format
        if "array" in types:
            kind.is_list = True
            parts += schema.get("prefixItems") or [schema.get("items")]
    for part in parts:
        _widen(kind, part, definitions, seen)
