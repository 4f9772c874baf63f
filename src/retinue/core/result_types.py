"""The type of an answer: its schema, reading a reply as it, and finding it again by reference."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from retinue.core.errors import ConfigError
from retinue.core.hints import for_pydantic
from retinue.core.limits import MAX_RESULT_CHARS
from retinue.core.references import load_reference, reference_to
from retinue.core.schemas import lean_schema
from retinue.core.text import as_json, one_line, unfenced
from retinue.core.validation import describe
from retinue.core.values import check_value

_FENCED = re.compile(r"^```(?i:json)?[ \t]*\r?\n(.*?)^```", re.DOTALL | re.MULTILINE)
_AFTER_A_PREFACE = re.compile(r"[^{\[]*:\s*((?:\[\s*)?\{.*[}\]])\.?", re.DOTALL)


class ResultType:
    """Any type that Pydantic can validate, or a JSON Schema."""

    def __init__(self, kind: Any) -> None:
        self.name = getattr(kind, "__name__", "answer") if not get_args(kind) else "answer"
        try:
            if isinstance(kind, Mapping):
                from retinue.core.json_schema import checked_type

                self.schema, self._adapter = dict(kind), TypeAdapter(checked_type(kind))
            else:
                self._adapter = TypeAdapter(for_pydantic(kind))
                self.schema = lean_schema(self._adapter.json_schema())
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise ConfigError(
                f"{one_line(repr(kind), 100)} cannot be the type of an answer: {cause}"
            ) from None
        self._takes_text = self.schema.get("type") == "string"
        digest = hashlib.sha256(as_json(self.schema).encode()).hexdigest()[:8]
        self.reference = f"{as_json(_described(kind))}#{digest}"
        """The type's name in the journal. The digest tells apart two classes of one name."""

    def read(self, reply: str) -> tuple[str, Any]:
        """The reply's JSON, and its validated data. Raises `ValueError`, with words for a model."""
        is_plain = self._takes_text and not _is_quoted(unfenced(reply))
        text = reply.strip() if is_plain else _json_in(reply)
        try:
            data = self._adapter.dump_python(self.instance(text), mode="json", by_alias=True)
        except ValidationError as error:
            raise ValueError(f"not a valid {self.name}: {describe(error)}") from None
        except Exception as error:  # a validator may raise anything
            cause = f"{type(error).__name__}: {one_line(str(error), 300)}"
            raise ValueError(f"not a valid {self.name}: checking it raised {cause}") from None
        check_value(data, MAX_RESULT_CHARS)
        return text, data

    def instance(self, text: str) -> Any:
        """Validate JSON as this type. If its values are texts, the quotes may be left out."""
        return self._adapter.validate_json(
            as_json(text) if self._takes_text and not _is_quoted(text) else text
        )


def as_result_type(kind: Any) -> ResultType:
    """Wrap a type as a `ResultType`. Raises `ConfigError` if Pydantic cannot validate it."""
    if isinstance(kind, ResultType):
        return kind
    try:
        hash(kind)
    except TypeError:
        return ResultType(kind)
    return _cached(kind, repr(kind))  # two unions are equal whatever their order


def load_result_type(reference: str) -> ResultType:
    """Import what another process referred to. Raises `ConfigError` if it is not to be found."""
    described = reference.rpartition("#")[0]
    return as_result_type(_imported(json.loads(described) if described else reference))


@lru_cache(maxsize=256)
def _cached(kind: Any, written: str) -> ResultType:
    return ResultType(kind)


def _described(kind: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if isinstance(kind, Mapping):
        return {"schema": kind}
    if origin is Literal:
        return {"literal": parts}
    if origin:
        named = "typing:Union" if origin in (Union, UnionType) else _described(origin)
        return [named, *map(_described, parts)]
    if kind in (NoneType, ...):
        return None if kind is NoneType else "builtins:Ellipsis"
    return reference_to(kind) if hasattr(kind, "__qualname__") else type(kind).__name__


def _imported(described: Any) -> Any:
    match described:
        case {"schema": schema}:
            return schema
        case {"literal": values}:
            return Literal[tuple(values)]
        case [origin, *parts]:
            return _imported(origin)[tuple(map(_imported, parts))]
    return load_reference(described) if described else NoneType


def _is_quoted(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), str)
    return False


def _json_in(reply: str) -> str:
    """The reply's one fenced block, or the object that ends it, or else all of it.

    Less than that may be an example, a draft or a footnote, so the model is asked again.
    """
    text = unfenced(reply)
    if len(fenced := _FENCED.findall(reply)) == 1 and not _is_quoted(text):
        return str(fenced[0]).strip()
    last = None if text.startswith('"') else _AFTER_A_PREFACE.fullmatch(text)
    return last[1] if last else text
