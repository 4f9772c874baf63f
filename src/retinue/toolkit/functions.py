"""A plain function as a tool. Its signature is its schema."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Annotated, Any, Unpack, get_args, get_origin

from pydantic import ConfigDict, Field, RootModel, create_model

from retinue.core.errors import ConfigError
from retinue.core.hints import for_pydantic, hint_of
from retinue.core.schemas import lean_schema, refuse_unknown
from retinue.core.threads import call_either
from retinue.toolkit.arguments import plain, validated
from retinue.toolkit.injection import bound_keywords, injected, member_names
from retinue.toolkit.results import read_result
from retinue.toolkit.tool import Tool, ToolContext


def from_function(function: Callable[..., Any]) -> Tool:
    original, bound = function, bound_keywords(function)
    while isinstance(original, functools.partial):
        original = original.func
    name = getattr(function, "__name__", getattr(original, "__name__", type(original).__name__))
    try:
        everything = inspect.signature(function).parameters.values()
        named = [p for p in everything if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        parameters = [p for p in named if p.name not in bound]
        hints = {p.name: hint_of(_body_of(original), p.name) for p in parameters}
        marks = (injected(p.name, hints[p.name], p.default is not p.empty) for p in parameters)
        filled = {each.name: each for each in marks if each}
        offered = [p for p in parameters if p.name not in filled]
        more = [hint_of(_body_of(original), p.name) for p in everything if p.kind is p.VAR_KEYWORD]
        takes_more, others = bool(more), _others_type(more[0] if more else Any)
        arguments_type = _arguments_type(name, offered, hints, takes_more)
        schema = lean_schema(arguments_type.model_json_schema())
    except (NameError, TypeError, ValueError, RuntimeError) as error:
        raise ConfigError(
            f"the parameters of {name} cannot be offered to a model: {error}"
        ) from error
    if not takes_more:
        del schema["additionalProperties"]
    own_context = [key for key, each in filled.items() if each.source == "built_in"]

    def values_in(arguments: dict[str, Any]) -> dict[str, Any]:
        given = {k: v for k, v in arguments.items() if k not in filled and k not in bound}
        valid = validated(arguments_type, given)
        values = {p.name: getattr(valid, f"field_{p.name}") for p in offered}
        rest = {key: value for key, value in given.items() if key not in values}
        return (validated(others, rest).root if rest else {}) | values

    async def call(arguments: dict[str, Any], context: ToolContext) -> str:
        values = values_in(arguments) | context.injected | dict.fromkeys(own_context, context)
        leading = [values.pop(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_ONLY]
        return await read_result(await call_either(function, *leading, **values), context)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        refuse_unknown(schema, {k: v for k, v in arguments.items() if k not in filled})
        return {key: plain(value) for key, value in values_in(arguments).items()}

    own_words = vars(function).get("__doc__") if function is not original else None
    return Tool(
        name,
        inspect.cleandoc(own_words) if own_words else inspect.getdoc(original) or "",
        schema,
        call,
        validate=validate,
        member_names=member_names({p.name: hints[p.name] for p in offered}),
        injected={key: each for key, each in filled.items() if key not in own_context},
        withheld={*filled, *bound},
    )


def _body_of(function: Callable[..., Any]) -> Callable[..., Any]:
    if inspect.isclass(function):
        return function.__init__
    is_a_function = inspect.isroutine(function) or hasattr(function, "__wrapped__")
    return function if is_a_function else type(function).__call__


def _others_type(hint: Any) -> Any:
    """For what `**keywords` takes."""
    if get_origin(hint) is Unpack:
        return RootModel[for_pydantic(get_args(hint)[0])]  # type: ignore[misc]
    return RootModel[dict[str, for_pydantic(hint)]]  # type: ignore[misc]


def _arguments_type(
    name: str, offered: Sequence[Parameter], hints: Mapping[str, Any], takes_more: bool
) -> Any:
    """Fields go by aliases, so that a parameter may be called `schema` or `model_config`."""
    fields: dict[str, Any] = {f"field_{p.name}": _field(p, hints[p.name]) for p in offered}
    config = ConfigDict(extra="ignore" if takes_more else "forbid", coerce_numbers_to_str=True)
    config["json_schema_extra"] = {"additionalProperties": takes_more}
    return create_model(name, __config__=config, **fields)


def _field(parameter: Parameter, hint: Any) -> Any:
    notes = [note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]
    about: dict[str, Any] = {"description": notes[0]} if notes else {}
    aliased = Annotated[for_pydantic(hint), Field(alias=parameter.name, **about)]  # type: ignore[valid-type]
    return aliased, ... if parameter.default is parameter.empty else parameter.default
