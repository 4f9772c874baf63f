"""What the annotation of a tool's parameter means to Retinue."""

from collections.abc import Iterator, Mapping
from enum import Enum
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, InjectedToolCallId
from langgraph.runtime import Runtime

from retinue.core.caller import Caller
from retinue.core.errors import ConfigError


def is_caller(hint: Any) -> bool:
    """Whether it is `Caller`, also as an optional or an annotated one."""
    wraps = get_origin(hint) in (Annotated, Union, UnionType)
    return hint is Caller or (wraps and any(map(is_caller, get_args(hint))))


def is_call_id(hint: Any) -> bool:
    return any(_is_a(part, InjectedToolCallId) for part in _parts(hint))


def refuse_injected(tool: str, hints: Mapping[str, Any]) -> None:
    """Raise ConfigError for a parameter that the application is meant to fill, not a model."""
    for name, hint in hints.items():
        for part in _parts(hint):
            # By name, since importing `ToolRuntime` loads all of LangGraph's prebuilt agents.
            is_runtime = getattr(part, "__name__", None) == "ToolRuntime"
            if (
                is_runtime
                or part in (Caller, RunnableConfig, Runtime)
                or _is_a(part, InjectedToolArg)
            ):
                raise ConfigError(
                    f"the parameter {name} of {tool} is meant to be injected. Retinue cannot fill "
                    "it in, and no model may. Give a plain function that takes a retinue.Caller, "
                    "which has the user, or bind the value with functools.partial"
                )


def member_names(hints: Mapping[str, Any]) -> dict[str, list[str]]:
    """For each parameter that takes an enum, the names of its members."""
    names: dict[str, list[str]] = {}
    for name, hint in hints.items():
        for part in _parts(hint):
            if isinstance(part, type) and issubclass(part, Enum):
                names.setdefault(name, []).extend(member.name for member in part)
    return names


def _parts(hint: Any) -> Iterator[Any]:
    yield get_origin(hint) or hint
    for inner in get_args(hint):
        yield from _parts(inner)


def _is_a(part: Any, kind: type) -> bool:
    return isinstance(part, kind) or (isinstance(part, type) and issubclass(part, kind))
