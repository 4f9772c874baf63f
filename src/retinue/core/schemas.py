"""The JSON Schemas of tools, as models are shown them."""

from collections.abc import Sequence
from typing import Any

from retinue.core.errors import Mistake, choices

_COMBINATIONS = ("allOf", "anyOf", "oneOf")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_DATA = ("default", "enum", "const", "examples")


def lean_schema(schema: Any, of_properties: bool = False) -> Any:
    """A JSON Schema without its titles, which cost bytes and tell a model nothing."""
    if isinstance(schema, list):
        return [lean_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if of_properties:
        return {name: lean_schema(part) for name, part in schema.items()}
    return {
        key: part if key in _DATA else lean_schema(part, key in _BY_NAME)
        for key, part in schema.items()
        if key != "title"
    }


def refuse_unknown(parameters: dict[str, Any], arguments: dict[str, Any]) -> None:
    """Raise `Mistake` for an unknown argument, which many tools would silently drop."""
    known = parameters.get("properties")
    open_ended = ("additionalProperties", "patternProperties", "$ref", *_COMBINATIONS)
    if known and not any(map(parameters.get, open_ended)):
        for name in arguments.keys() - known.keys():
            raise Mistake(f"there is no argument {name!r}. {choices(name, known)}".rstrip("."))


def portable_parameters(schema: dict[str, Any]) -> dict[str, Any]:
    """A schema from elsewhere in the form that every provider takes.

    That is a plain object with `properties`, in which every array has `items`. The tool still
    checks its arguments against its own.
    """
    plain = {k: v for k, v in schema.items() if k not in (*_COMBINATIONS, "$ref", "enum", "not")}
    properties = dict(schema.get("properties") or {})
    for part in (schema, *(part for key in _COMBINATIONS for part in schema.get(key, ()))):
        for name, given in (_resolved(part, schema).get("properties") or {}).items():
            if properties.setdefault(name, given) != given:
                properties[name] = {"anyOf": [properties[name], given]}
    portable: dict[str, Any] = lean_schema(plain | {"type": "object", "properties": properties})
    _add_items(portable)
    return portable


def _resolved(part: Any, root: dict[str, Any]) -> dict[str, Any]:
    if isinstance(part, dict) and str(part.get("$ref")).startswith("#/"):
        steps, part = part["$ref"].split("/")[1:], root
        for step in steps:
            part = part.get(step) if isinstance(part, dict) else None
    return part if isinstance(part, dict) else {}


def _add_items(schema: Any, of_properties: bool = False) -> None:
    if isinstance(schema, list):
        for part in schema:
            _add_items(part)
    elif isinstance(schema, dict):
        kind = None if of_properties else schema.get("type")
        if kind == "array" or (isinstance(kind, list) and "array" in kind):
            schema.setdefault("items", {})
        for key, part in schema.items():
            if of_properties or key not in _DATA:
                _add_items(part, key in _BY_NAME and not of_properties)


def function(
    name: str, description: str, /, optional: Sequence[str] = (), **properties: dict[str, Any]
) -> dict[str, Any]:
    """The schema of a tool with these parameters, all required but the `optional` ones."""
    required = [key for key in properties if key not in optional]
    return tool_schema(
        name, description, {"type": "object", "properties": properties, "required": required}
    )


def tool_schema(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }
