"""Type hints as users write them, in a form that Pydantic takes."""

import functools
import inspect
import operator
import typing
from collections.abc import Callable
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typing_extensions
from pydantic import AfterValidator, TypeAdapter


def hint_of(function: Callable[..., Any], parameter: str) -> Any:
    """Resolve one parameter's hint, even if others cannot be. Raises `NameError` if unknown."""
    written = getattr(function, "__annotations__", {}).get(parameter, Any)
    names = getattr(inspect.unwrap(function), "__globals__", {})
    alone = SimpleNamespace(__annotations__={parameter: written})
    return typing.get_type_hints(alone, names, include_extras=True)[parameter]


def for_pydantic(hint: Any, within: tuple[Any, ...] = ()) -> Any:
    """Copy a hint with the `TypedDict` of typing_extensions, which Pydantic needs before 3.12."""
    if typing.is_typeddict(hint):
        if hint in within:  # its copy is not yet made
            return Annotated[dict, AfterValidator(lambda v: _adapter(hint).validate_python(v))]
        return _typed_dict(hint, (*within, hint))
    origin, parts = get_origin(hint), get_args(hint)
    changed = tuple(for_pydantic(part, within) for part in parts)
    if all(map(operator.is_, changed, parts)):
        return hint
    if origin in (Union, UnionType):
        return functools.reduce(operator.or_, changed)
    return (Annotated if origin is Annotated else origin)[changed if changed[1:] else changed[0]]


@functools.lru_cache(maxsize=256)
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(for_pydantic(hint))


def _typed_dict(hint: Any, within: tuple[Any, ...]) -> Any:
    hints = typing.get_type_hints(hint, include_extras=True)
    fields = {}
    for name, field in hints.items():
        is_marked = get_origin(field) in (typing.Required, typing.NotRequired)
        mark: Any = typing.NotRequired if name in hint.__optional_keys__ else typing.Required
        fields[name] = for_pydantic(field if is_marked else mark[field], within)
    copy = typing_extensions.TypedDict(hint.__name__, fields)  # type: ignore[misc]
    copy.__doc__ = hint.__doc__
    return copy
