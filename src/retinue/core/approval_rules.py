"""Approval rules, such as `currency == EUR and amount > 1000`: reading and evaluating them."""

import operator
import posixpath
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from enum import Enum
from functools import cache
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, IPvAnyAddress, SecretStr, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from retinue.core.errors import ConfigError, choices
from retinue.core.parameter_types import ParameterType, parameter_types
from retinue.core.text import clip

MAX_RULE_CHARS = 10_000
_ORDERINGS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_NOTHING = ("none", "null")
_FORMATS: dict[str | None, Any] = {
    # JSON Schema's formats in which one value has several spellings.
    "date": date,
    "date-time": datetime,
    "time": time,
    "duration": timedelta,
    "uri": AnyUrl,
    **dict.fromkeys(["uuid", "uuid1", "uuid3", "uuid4", "uuid5", "uuid7"], UUID),
    **dict.fromkeys(["ipv4", "ipv6", "ipvanyaddress"], IPvAnyAddress),
}
_NUMBER = re.compile(r"[-+]?([0-9]+(_[0-9]+)*(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
# A bare value cannot hold what might be meant as a list, a pattern or another operator.
_COMPARISON = re.compile(
    r"""\s*(?P<argument>[\w-]+)\s*(?P<sign>>=|<=|==|!=|>|<)\s*
    (?P<value>"[^"]*"|'[^']*'|“[^”]*”|‘[^’]*’|[^\s,;|&*?()\[\]{}<>=!\#"'“”‘’]+)
    (?:\s+(?P<joint>and|or)\s+|\s*\Z)""",
    re.VERBOSE | re.IGNORECASE,
)


class Undecided(Exception):
    """An argument's value is of a kind that the comparison says nothing about."""


@dataclass(frozen=True)
class ArgumentTest:
    argument: str
    sign: str
    value: str

    def check(self, kind: ParameterType) -> None:
        """Raise ConfigError unless the comparison can be true of an argument of this type."""
        word, is_number = _folded(self.value), _NUMBER.fullmatch(self.value)
        if self.sign in _ORDERINGS:
            if not is_number:
                raise ConfigError(
                    f"{self.sign} needs a plain number such as 1000 or 2.5, not {self.value!r}"
                )
            fits = kind.number
        else:
            fits = (
                (kind.text and _read(self.value, kind) is not None)
                or (kind.number and bool(is_number))
                or (kind.flag and word in _FLAGS)
                or (kind.null and word in _NOTHING)
                or word in map(_folded, kind.options)
            )
        if fits:
            return
        advice = (
            choices(self.value, kind.options)
            if kind.options and self.sign not in _ORDERINGS
            else "Compare it with a value of its type, or give a function as the rule."
        )
        raise ConfigError(
            f"{self.argument} is {kind}, so {self.argument} {self.sign} {self.value} "
            f"cannot be decided. {advice}"
        )

    def holds(self, given: Any, kind: ParameterType) -> bool:
        """Return whether the comparison is true of the value, or of any item of a list."""
        if isinstance(given, list | tuple | set | frozenset):
            if not given and self.sign != "==":
                raise Undecided
            return any(self.holds(item, kind) for item in given)
        if kind.is_list and isinstance(given, str) and given.lstrip().startswith("["):
            raise Undecided  # an MCP server may read it as the list that it spells
        if self.sign in _ORDERINGS:
            return bool(_ORDERINGS[self.sign](_number(given), Decimal(self.value)))
        return self._equals(given, kind) == (self.sign == "==")

    def _equals(self, given: Any, kind: ParameterType) -> bool:
        word = _folded(self.value)
        if isinstance(given, Enum):
            return word == _folded(given.name) or self._equals(given.value, kind)
        if given is None and kind.null:
            return word in _NOTHING
        if isinstance(given, bool) and kind.flag:
            return _FLAGS.get(word) is given
        if isinstance(given, int | float | Decimal):
            number = _number(given)
            return bool(_NUMBER.fullmatch(word)) and number == Decimal(word)
        text = (
            given.get_secret_value() if isinstance(given, SecretStr) else to_jsonable_python(given)
        )
        if not isinstance(text, str) or not (kind.text or text in kind.options):
            raise Undecided
        if _folded(text) == word:
            return True
        if kind.format in _FORMATS and word not in _NOTHING:
            return _is_same_value(_read(text, kind), _read(self.value, kind))
        # The tool may read "5.0" as 5, "yes" as true or "./a" as "a", and only the tool knows.
        if _NUMBER.fullmatch(word) and _NUMBER.fullmatch(text.strip()):
            if _number(text) == Decimal(word):
                raise Undecided
        elif (word in _FLAGS and kind.flag) or _as_path(_folded(text)) == _as_path(word):
            raise Undecided
        return False


@dataclass(frozen=True)
class Condition:
    """Alternatives joined by `or`, each of which is comparisons joined by `and`."""

    alternatives: Sequence[Sequence[ArgumentTest]]

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if len(text) > MAX_RULE_CHARS:
            raise ConfigError(f"a rule can have {MAX_RULE_CHARS:,} characters. Use a function")
        alternatives: list[list[ArgumentTest]] = [[]]
        place = 0
        while match := _COMPARISON.match(text, place):
            value = match["value"][1:-1] if match["value"][0] in "\"'“‘" else match["value"]
            alternatives[-1].append(ArgumentTest(match["argument"], match["sign"], value))
            if not match["joint"]:
                return cls(alternatives)
            if match["joint"].lower() == "or":
                alternatives.append([])
            place = match.end()
        raise ConfigError(
            f"cannot read the rule {clip(text, 200)!r} from {clip(text[place:], 60)!r} on. Join "
            'comparisons with and or or, as in "currency == EUR and amount > 1000". Write a plain '
            "number without commas, and quote a text that has spaces or punctuation"
        )

    def check(self, parameters: dict[str, Any]) -> None:
        """Raise ConfigError unless the rule suits a tool whose arguments have this JSON Schema."""
        kinds = parameter_types(parameters)
        for comparisons in self.alternatives:
            for comparison in comparisons:
                if comparison.argument not in kinds:
                    known = choices(comparison.argument, kinds)
                    raise ConfigError(f"the tool has no argument {comparison.argument!r}. {known}")
                comparison.check(kinds[comparison.argument])

    def holds(self, arguments: dict[str, Any], parameters: dict[str, Any]) -> bool:
        """Return whether the rule covers a call. Raises if a comparison cannot be evaluated."""
        self.check(parameters)  # an MCP server's tools are not known when the team is built
        kinds = parameter_types(parameters)
        outcomes = [
            [each.holds(arguments[each.argument], kinds[each.argument]) for each in comparisons]
            for comparisons in self.alternatives
        ]
        return any(map(all, outcomes))


@cache
def _adapter(format: str | None) -> TypeAdapter[Any]:
    return TypeAdapter(_FORMATS.get(format, str))


def _read(text: str, kind: ParameterType) -> Any:
    """What the text stands for, or None if it is not in the parameter's format."""
    try:
        return _adapter(kind.format).validate_python(text)
    except ValidationError:
        return None


def _is_same_value(one: Any, other: Any) -> bool:
    zoned = {getattr(each, "tzinfo", None) is not None for each in (one, other)}
    if one is None or other is None or len(zoned) > 1:
        raise Undecided
    return bool(one == other)


def _as_path(text: str) -> str:
    return posixpath.normpath("/" + text.replace("\\", "/").lstrip("/"))


def _number(given: Any) -> Decimal:
    given = given.value if isinstance(given, Enum) else given
    if isinstance(given, bool) or not isinstance(given, int | float | Decimal | str):
        raise Undecided
    try:
        number = Decimal(str(given))
    except InvalidOperation:
        raise Undecided from None
    if number.is_nan():
        raise Undecided
    return number


def _folded(text: str) -> str:
    """Normalise a text. Case, surrounding spaces and invisible characters make no other value."""
    visible = (c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    return "".join(visible).strip().casefold()
