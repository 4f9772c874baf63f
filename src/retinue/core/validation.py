"""Turning Pydantic's complaints into errors that name the cause and the fix."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, dataclass_transform

from pydantic import BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic import dataclasses as pydantic_dataclasses
from pydantic_core import ArgsKwargs, ErrorDetails

from retinue.core.errors import ConfigError, choices
from retinue.core.text import clip
from retinue.core.units import Duration

T = TypeVar("T")


def _listed(value: Any) -> Any:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, list | tuple | set | frozenset) else (value,)


def _split(value: Any) -> Any:
    return (
        tuple(filter(None, map(str.strip, value.split(","))))
        if isinstance(value, str)
        else _listed(value)
    )


CommasOrMany = BeforeValidator(_split)
"""Takes a lone value where a list is meant, and reads "a, b" as two."""

OneOrMany = BeforeValidator(_listed)
"""Takes a lone value where a list is meant."""


def describe(error: ValidationError, most: int = 5) -> str:
    """Say in one line what is wrong, in words for a person or a model."""
    return "; ".join(_sentence(problem) for problem in error.errors()[:most])


def _sentence(problem: ErrorDetails) -> str:
    where = ".".join(str(key) for key in problem["loc"])
    if problem["type"].startswith("missing"):
        return f"{where} is missing"
    if problem["type"] == "value_error":
        what = str(problem["ctx"]["error"])
    elif problem["type"] == "dataclass_type":
        what = f"needs keys and values, not {clip(repr(problem['input']), 60)}"
    else:
        what = f"{problem['msg']}, not {clip(repr(problem['input']), 60)}"
    return f"{where}: {what}" if where else what


@contextmanager
def as_config_error(subject: str, positional: Sequence[str]) -> Iterator[None]:
    """Raise Pydantic's errors as `ConfigError`, with names for the `positional` arguments."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = first["loc"][0] if first["loc"] else None
        if isinstance(place, int) and place < len(positional):
            first["loc"] = (positional[place], *first["loc"][1:])
        cause = first.get("ctx", {}).get("error")
        at = (*first["loc"], *(cause._at if isinstance(cause, ConfigError) else ()))
        if first["type"] == "extra_forbidden":
            message = f"unknown key {'.'.join(map(str, first['loc']))!r}"
        elif first["type"] == "unexpected_positional_argument":
            by_place = f"only {', '.join(positional)}" if positional else "nothing"
            message = f"it takes {by_place} by position. Name the other arguments"
        elif first["type"] == "multiple_argument_values":
            message = f"{place} is given both by position and by name"
        else:
            message = _sentence(first)
        raise ConfigError(f"{subject}: {message}", at=at) from None


@dataclass_transform(frozen_default=True)
def settings(cls: type[T]) -> type[T]:
    """Make a frozen, validated dataclass that answers a wrong key with the nearest right one."""
    keys = [key for key in cls.__annotations__ if key != "_"]
    blank_is_a_value = {key for key in keys if cls.__annotations__[key] is Duration}

    def known_keys_only(_: Any, given: Any) -> Any:
        named = given.kwargs if isinstance(given, ArgsKwargs) else given
        if not isinstance(named, dict):
            return given
        for key in named:
            if key not in keys:
                homes = [
                    k
                    for k in keys
                    if key in getattr(cls.__annotations__[k], "__dataclass_fields__", ())
                ]
                advice = f"It belongs under {homes[0]}." if homes else choices(str(key), keys, 40)
                raise ConfigError(f"unknown key {key!r}. {advice}", at=(key,))
        # A key left blank, or None, means its default.
        filled = {k: v for k, v in named.items() if v is not None or k in blank_is_a_value}
        return ArgsKwargs(given.args, filled) if isinstance(given, ArgsKwargs) else filled

    cls._known_keys_only = model_validator(mode="before")(classmethod(known_keys_only))  # type: ignore[attr-defined,arg-type]
    config = ConfigDict(extra="forbid", arbitrary_types_allowed=True, coerce_numbers_to_str=True)
    made: Any = pydantic_dataclasses.dataclass(cls, frozen=True, config=config)
    validate = made.__init__
    positional = [field.name for field in dataclasses.fields(made) if not field.kw_only]

    @functools.wraps(validate)
    def __init__(self: T, /, *args: Any, **kwargs: Any) -> None:
        with as_config_error(cls.__name__.removesuffix("Settings"), positional):
            validate(self, *args, **kwargs)

    made.__init__ = __init__
    return made  # type: ignore[no-any-return]
