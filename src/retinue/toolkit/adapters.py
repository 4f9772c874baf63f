"""Making a `Tool` of a plain function or a LangChain tool."""

import functools
import hashlib
import inspect
import re
import typing
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools import Tool as SimpleTool
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_tool
from langsmith import tracing_context
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic_core import to_jsonable_python

from retinue.core.caller import Caller
from retinue.core.errors import ConfigError, Mistake
from retinue.core.text import as_json
from retinue.core.threads import in_thread
from retinue.core.validation import describe
from retinue.toolkit.annotations import is_call_id, is_caller, member_names, refuse_injected
from retinue.toolkit.schemas import lean_schema, portable_parameters, refuse_unknown
from retinue.toolkit.tool import Tool, ToolContext

_ANY = TypeAdapter[Any](Any)
_USABLE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def as_tool(source: Any) -> Tool:
    if isinstance(source, Tool):
        return source
    if isinstance(source, BaseTool):
        tool = _from_langchain(source)
    elif type(source).__name__ == "Team" and hasattr(source, "graph"):
        raise ConfigError("a team is no tool. Make it a specialist, as in Agent(..., graph=team)")
    elif callable(source):
        tool = _from_function(source)
    else:
        raise ConfigError(f"a tool is a function, a LangChain tool or a name, not {source!r}")
    if not _USABLE_NAME.fullmatch(tool.name):
        raise ConfigError(
            f"providers refuse the tool name {tool.name!r}. Name it with up to 64 ASCII "
            "letters, digits, '_' or '-'"
        )
    return tool


def built_in(**traits: Any) -> Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a function, with `traits` for the other fields of `Tool`."""
    return lambda function: replace(_from_function(function), **traits)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return as_json(to_jsonable_python(value, fallback=str, bytes_mode="base64"))


def _from_function(function: Callable[..., Any]) -> Tool:
    original = function.func if isinstance(function, functools.partial) else function
    name = getattr(original, "__name__", type(original).__name__)
    body = original if inspect.isroutine(original) else type(original).__call__
    bound = function.keywords if isinstance(function, functools.partial) else {}
    try:
        hints = typing.get_type_hints(body, include_extras=True)
        parameters = [
            parameter
            for parameter in inspect.signature(function).parameters.values()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            and parameter.name not in bound
        ]
        offered = [p for p in parameters if not _is_filled_in(hints.get(p.name))]
        own_hints = {p.name: hints.get(p.name, Any) for p in offered}
        refuse_injected(name, own_hints)
        # Fields go by aliases, so that a parameter may be called `schema` or `model_config`.
        fields: dict[str, Any] = {f"field_{p.name}": _field(p, own_hints[p.name]) for p in offered}
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        arguments_type = create_model(name, __config__=config, **fields)
        schema = lean_schema(arguments_type.model_json_schema())
    except ConfigError:
        raise
    except (NameError, TypeError, ValueError, RuntimeError) as error:
        raise ConfigError(
            f"the parameters of {name} cannot be offered to a model: {error}"
        ) from error
    del schema["additionalProperties"]

    async def call(arguments: dict[str, Any], context: ToolContext) -> str:
        valid = _validated(arguments_type, arguments)
        values = {p.name: getattr(valid, f"field_{p.name}") for p in offered}
        for name in (p.name for p in parameters if p not in offered):
            values[name] = context if hints[name] is ToolContext else _caller(context)
        leading = [values.pop(p.name) for p in parameters if p.kind is p.POSITIONAL_ONLY]
        if inspect.iscoroutinefunction(body):
            result = function(*leading, **values)
        else:
            result = await in_thread(function, *leading, **values)
        return as_text(await result if inspect.isawaitable(result) else result)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        refuse_unknown(schema, arguments)
        valid = _validated(arguments_type, arguments)
        return {p.name: _plain(getattr(valid, f"field_{p.name}")) for p in offered}

    about, names = inspect.getdoc(original) or "", member_names(own_hints)
    return Tool(name, about, schema, call, validate=validate, member_names=names)


def _is_filled_in(hint: Any) -> bool:
    return hint is ToolContext or is_caller(hint)


def _validated(kind: Any, arguments: dict[str, Any]) -> Any:
    try:
        return kind.model_validate(arguments)
    except ValidationError as error:
        raise Mistake(describe(error)) from None


def _plain(value: Any) -> Any:
    """The value with its Pydantic models and dataclasses as dicts."""
    return _ANY.dump_python(value, by_alias=True)


def _caller(context: ToolContext) -> Caller:
    key = hashlib.sha256(f"{context.run}\n{context.task}\n{context.call}".encode()).hexdigest()
    return Caller(
        context.run,
        context.task,
        context.agent,
        key[:32],
        context.files,
        context.user,
        context.thread,
    )


def _field(parameter: inspect.Parameter, hint: Any) -> Any:
    notes = [note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]
    about: dict[str, Any] = {"description": notes[0]} if notes else {}
    aliased = Annotated[hint, Field(alias=parameter.name, **about)]
    return aliased, ... if parameter.default is parameter.empty else parameter.default


def _from_langchain(tool: BaseTool) -> Tool:
    described = convert_to_openai_tool(tool)["function"]
    if isinstance(tool, StructuredTool | SimpleTool):
        blocking, bodies = tool.coroutine is None, [tool.func, tool.coroutine]
    else:
        blocking, bodies = type(tool)._arun is BaseTool._arun, [tool._run, tool._arun]
    schema: Any = tool.args_schema
    hints = get_all_basemodel_annotations(schema) if isinstance(schema, type) else {}
    for body in filter(None, bodies):  # a schema of its own may leave an injected parameter out
        with suppress(NameError, TypeError):
            hints = typing.get_type_hints(body, include_extras=True) | hints
    # LangChain fills in these two.
    call_ids = {name: "" for name, hint in hints.items() if is_call_id(hint)}
    filled = {"return", *call_ids, *(name for name in hints if hints[name] is RunnableConfig)}
    refuse_injected(tool.name, {name: hints[name] for name in hints if name not in filled})

    async def call(arguments: dict[str, Any], context: ToolContext) -> str:
        given = {name: value for name, value in arguments.items() if name not in call_ids}
        request = {"type": "tool_call", "id": context.call, "name": tool.name, "args": given}
        try:
            # The engine traces the call itself, once secrets are out of its result.
            with tracing_context(enabled=False):
                invoke = functools.partial(in_thread, tool.invoke) if blocking else tool.ainvoke
                reply = await invoke(request, {"callbacks": []})
        except ValidationError as error:
            raise Mistake(describe(error)) from None
        if not isinstance(reply, ToolMessage):
            return as_text(reply)
        if reply.status == "error":
            raise RuntimeError(reply.text)
        return str(reply.text) or as_text(reply.content)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        if not takes_any:
            refuse_unknown(parameters, {k: v for k, v in arguments.items() if k not in filled})
        if not hasattr(schema, "model_validate"):  # LangChain passes these on as they are
            return dict(arguments)
        valid = _validated(schema, arguments | call_ids)
        return {name: _plain(value) for name, value in valid if name not in call_ids}

    takes_any = getattr(schema, "model_config", {}).get("extra") == "allow"
    parameters, names = described.get("parameters", {}), member_names(hints)
    shown = portable_parameters(parameters)
    return Tool(tool.name, tool.description, shown, call, validate=validate, member_names=names)
