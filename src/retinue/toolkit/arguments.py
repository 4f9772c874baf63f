"""Validating a model's arguments against a tool's Pydantic model."""

from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from retinue.core.errors import Mistake
from retinue.core.text import as_json
from retinue.core.validation import describe

_ANY = TypeAdapter[Any](Any)


def validated(kind: Any, arguments: dict[str, Any]) -> Any:
    try:
        return kind.model_validate(arguments)
    except ValidationError as error:
        with suppress(ValidationError):  # a strict model takes a date or a dict only from JSON
            return kind.model_validate_json(as_json(arguments))
        raise Mistake(describe(error)) from None


def plain(value: Any) -> Any:
    """The value with its Pydantic models and dataclasses as dicts."""
    return _ANY.dump_python(value, by_alias=True)
