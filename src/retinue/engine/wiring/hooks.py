"""The guards and the middleware that hold for an agent: the team's and its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from retinue.core.agent import Agent
from retinue.core.errors import ConfigError
from retinue.core.guards import Guard
from retinue.core.settings import TeamSettings

_STEP_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")


@dataclass(frozen=True)
class Hooks:
    request_guards: Sequence[Guard] = ()
    """The agent's own request guards. The team's have seen a request before it was stored."""
    answer_guards: Sequence[Guard] = ()
    model_middleware: Sequence[Any] = ()
    """The middleware that wraps model calls, outermost first."""
    tool_middleware: Sequence[Any] = ()


def hooks_of(agent: Agent, settings: TeamSettings) -> Hooks:
    is_external = agent.graph is not None or agent.a2a
    middleware = [] if is_external else [*settings.middleware, *agent.middleware]
    return Hooks(
        agent.guards.request,
        [*agent.guards.answer, *settings.guards.answer],
        [each for each in middleware if _has(each, "wrap_model_call")],
        [each for each in middleware if _has(each, "wrap_tool_call")],
    )


def check_middleware(listed: Sequence[Any]) -> None:
    for each in listed:
        if not _base_of(each):
            is_a_class = isinstance(each, type) and hasattr(each, "wrap_model_call")
            fix = f"Write {each.__name__}(...)" if is_a_class else "Decorate it with wrap_tool_call"
            raise ConfigError(
                f"{getattr(each, '__name__', each)!r} is no LangChain AgentMiddleware. {fix}"
                + ("" if is_a_class else " or wrap_model_call")
            )
        if hooks := [hook for hook in _STEP_HOOKS if _has(each, hook)]:
            raise ConfigError(
                f"{each.name} uses {' and '.join(hooks)}, and only middleware that wraps model "
                "calls or tool calls can run here. Make the agent a graph that has it: "
                "Agent(..., graph=create_agent(model, tools, middleware=[...]))"
            )


def tools_of(listed: Sequence[Any]) -> list[Any]:
    return [tool for each in listed for tool in getattr(each, "tools", None) or ()]


def overrides(middleware: Any, method: str) -> bool:
    return getattr(type(middleware), method) is not getattr(_base_of(middleware), method)


def _has(middleware: Any, hook: str) -> bool:
    return overrides(middleware, hook) or overrides(middleware, f"a{hook}")


def _base_of(middleware: Any) -> type | None:
    """Find `AgentMiddleware` among the bases by name, since the base install cannot import it."""
    return next((c for c in type(middleware).__mro__ if c.__name__ == "AgentMiddleware"), None)
