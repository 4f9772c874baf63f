"""YAML as people type it, with the line of each value."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import yaml

from retinue.core.errors import ConfigError
from retinue.core.limits import MAX_NESTING
from retinue.core.record_files import unwrapped

MAX_VALUES = 500_000
"""The most values in a file, once every alias is spelled out."""

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

Place = tuple[str | int, ...]


class YamlReader:
    """Keeps every value as text, for its key's type to read: `no` and `404` can be keywords."""

    def __init__(self, is_untyped: Callable[[Place], bool]) -> None:
        """`is_untyped` names the places that no key's type reads. Their values may be JSON."""
        self._is_untyped = is_untyped
        self._lines: dict[Place, int] = {}
        self._text: list[str] = []
        self._values = 0

    def read(self, content: str) -> Any:
        content = unwrapped(content)
        try:
            _check_size(content)
            document = yaml.compose(content, _Loader)
        except yaml.MarkedYAMLError as error:
            self._lines[()] = error.problem_mark.line + 1 if error.problem_mark else 0
            raise ConfigError(
                f"this is not valid YAML: {error.problem}. {_hint(content)}"
            ) from None
        except yaml.YAMLError as error:
            raise ConfigError(f"this is not plain text: {' '.join(str(error).split())}") from None
        self._text = content.split("\n")
        return self._value(document, ()) if document else None

    def line_of(self, place: Place) -> int:
        while place and place not in self._lines:
            place = place[:-1]
        return self._lines.get(place, 0)

    def _value(self, node: yaml.Node, place: Place) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or len(place) > MAX_NESTING:
            raise ConfigError(
                f"its aliases spell out to over {MAX_VALUES:,} values or {MAX_NESTING} levels",
                at=place,
            )
        if place:
            self._lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            items = (self._value(item, (*place, n)) for n, item in enumerate(node.value))
            return [item for item in items if item is not None]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        end = node.end_mark
        rest = "".join(self._text[end.line : end.line + 1])[end.column :]
        if not getattr(node, "style", None) and (cut := re.match(r" +(#\d\S*)", rest)):
            raise ConfigError(
                f"YAML reads {cut[1]} as a comment. Put the text in quotes, or a space after the #",
                at=place,
            )
        if self._is_untyped(place) and not getattr(node, "style", None):
            with suppress(ValueError):
                return json.loads(node.value, parse_constant=str)
        in_a_list = bool(place) and isinstance(place[-1], int)
        return None if node.tag.endswith(":null") and not (in_a_list and node.value) else node.value

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise ConfigError("a key must be a word. Quote text that starts with {", at=place)
            key, first = key_node.value, self._lines.get((*place, key_node.value))
            self._lines[(*place, key)] = key_node.start_mark.line + 1
            if key in own:
                raise ConfigError(
                    f"the key {key!r} is repeated; it is on line {first} too", at=(*place, key)
                )
            value = self._value(value_node, (*place, key))
            if key != "<<":
                own[key] = value
                continue
            for other in value if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    raise ConfigError("<< takes the alias of keys and values", at=(*place, key))
                merged = other | merged
        return merged | own


def _hint(content: str) -> str:
    if re.search(r"(?m)(^ *|:|-)\xa0", content):
        return "It has no-break spaces, as text from a web page does. Replace them with plain ones"
    return "Indent with spaces, not tabs, and quote text that has ': ' in it"


def _check_size(content: str) -> None:
    """Refuse a document that is too large, before composing recurses and takes far more memory."""
    depth = values = 0
    for event in yaml.parse(content, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(
            event, yaml.CollectionEndEvent
        )
        values += isinstance(event, yaml.NodeEvent)
        if depth > MAX_NESTING:
            raise ConfigError(f"it is nested more than {MAX_NESTING} levels deep")
        if values > MAX_VALUES:
            raise ConfigError(
                f"it has over {MAX_VALUES:,} values. Move some to a file of their own"
            )
