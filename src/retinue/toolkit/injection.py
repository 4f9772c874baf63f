"""The parameters of a tool that Retinue fills in, and that no model may."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, get_args, get_origin, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, InjectedToolCallId
from langgraph.config import get_config
from langgraph.runtime import Runtime, get_runtime
from pydantic import BaseModel, TypeAdapter

from retinue.core.caller import Caller
from retinue.core.errors import ConfigError

Source = Literal[
    "caller", "config", "runtime", "tool_runtime", "state", "store", "call_id", "deps", "built_in"
]

_BY_CLASS: dict[type, Source] = {
    Caller: "caller",
    Runtime: "runtime",
    InjectedToolCallId: "call_id",
}
# By name, since importing these loads all of LangGraph's prebuilt agents.
_BY_NAME: dict[str, Source] = {
    "ToolContext": "built_in",
    "ToolRuntime": "tool_runtime",
    "InjectedState": "state",
    "InjectedStore": "store",
}
_MISSING: Any = object()


class Unfilled(Exception):
    """A parameter has no value, which only the team's developer can put right."""


@dataclass(frozen=True)
class Injected:
    name: str
    source: Source
    key: str | None = None
    """For `InjectedState`, the one field that it names."""
    hint: Any = None
    has_default: bool = False

    def value(self, caller: Caller, call: str, state: Any) -> Any:
        """Call it where the tool runs. `state` gives the state. `_MISSING` leaves the default."""
        match self.source:
            case "caller":
                return caller
            case "config":
                return get_config()
            case "runtime":
                return get_runtime()
            case "tool_runtime":
                return tool_runtime(state(), call)
            case "store":
                return get_runtime().store
            case "call_id":
                return call
            case "deps":
                return self._from_deps(caller.deps)
        return self._from_state(state() if self.key in (None, "messages") else caller.context)

    def _from_deps(self, deps: Any) -> Any:
        is_table = isinstance(deps, Mapping)
        found = deps.get(self.name, _MISSING) if is_table else getattr(deps, self.name, _MISSING)
        if found is _MISSING and not self.has_default:
            lack = "the run has none" if deps is None else "they have nothing of that name"
            raise Unfilled(
                f"takes {self.name} from the run's deps, but {lack}. Give deps= to the run, "
                "its resume or the team"
            )
        return found

    def _from_state(self, state: Mapping[str, Any]) -> Any:
        if self.key is None:
            kind = next(filter(_is_a_record, _parts(self.hint)), None)
            return TypeAdapter(kind).validate_python(state, extra="ignore") if kind else state
        if self.key not in state and not self.has_default:
            raise Unfilled(
                f"takes the shared key {self.key!r}, which has no value. Declare it in the "
                "team's state and give it under context=, or give the parameter a default"
            )
        return state.get(self.key, _MISSING)


def injected(name: str, hint: Any, has_default: bool) -> Injected | None:
    """None for a parameter that the model is to fill."""
    marks = [(_source_of(part), part) for part in _parts(hint)]
    # `Annotated[Caller, InjectedToolArg]` is a caller, so a bare mark counts last.
    for source, part in sorted(marks, key=lambda mark: mark[0] == "deps"):
        if source:
            key = getattr(part, "field", None) if source == "state" else None
            return Injected(name, source, key, hint, has_default)
    _refuse_marks_inside(name, hint, set())
    return None


def bound_keywords(function: Any) -> set[str]:
    """Those that `functools.partial` has bound, also under a decorator."""
    bound: set[str] = set()
    while function is not None:
        is_partial = isinstance(function, functools.partial)
        bound |= function.keywords.keys() if is_partial else set()
        function = function.func if is_partial else getattr(function, "__wrapped__", None)
    return bound


def _refuse_marks_inside(parameter: str, hint: Any, seen: set[type]) -> None:
    for kind in {*filter(_is_a_record, _parts(hint))} - seen:
        seen.add(kind)
        with suppress(NameError):
            for name, field in get_type_hints(kind, include_extras=True).items():
                if any(map(_source_of, _parts(field))):
                    raise ConfigError(
                        f"a model would fill {name} in the parameter {parameter}, though it is "
                        "marked as injected. Make it a parameter of the tool itself"
                    )
                _refuse_marks_inside(parameter, field, seen)


def _is_a_record(kind: Any) -> bool:
    return isinstance(kind, type) and (
        issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind)
    )


def values_for(
    parameters: Mapping[str, Injected], caller: Caller, call: str, state: Any
) -> dict[str, Any]:
    """Raises `Unfilled` if one that has no default has no value."""
    values = {name: each.value(caller, call, state) for name, each in parameters.items()}
    return {name: value for name, value in values.items() if value is not _MISSING}


def tool_runtime(state: Mapping[str, Any], call: str) -> Any:
    from langgraph.prebuilt import ToolRuntime

    runtime = get_runtime()
    return ToolRuntime(
        state, runtime.context, get_config(), runtime.stream_writer, call, runtime.store
    )


def member_names(hints: Mapping[str, Any]) -> dict[str, list[str]]:
    """For each parameter that takes an enum, the names of its members."""
    names: dict[str, list[str]] = {}
    for name, hint in hints.items():
        for part in _parts(hint):
            if isinstance(part, type) and issubclass(part, Enum):
                names.setdefault(name, []).extend(member.name for member in part)
    return names


def _source_of(part: Any) -> Source | None:
    if part is RunnableConfig:
        return "config"
    for kind in (part if isinstance(part, type) else type(part)).__mro__:
        is_known = kind.__module__.startswith(("langgraph.", "retinue."))
        if source := _BY_CLASS.get(kind) or (is_known and _BY_NAME.get(kind.__name__)):
            return source
        if kind is InjectedToolArg:
            return "deps"
    return None


def _parts(hint: Any) -> Iterator[Any]:
    yield get_origin(hint) or hint
    for inner in get_args(hint):
        yield from _parts(inner)
