"""A user's model object, taken apart into the model and what was bound to it."""

from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.runnables.configurable import DynamicRunnable

from retinue.core.errors import ConfigError


@dataclass(frozen=True)
class Binding:
    """`bind_tools` on a bound model would drop all this, so it is applied again at each call."""

    options: dict[str, Any] = field(default_factory=dict)
    config: RunnableConfig = field(default_factory=RunnableConfig)


def unbind(given: Any) -> tuple[Any, Binding]:
    """Split a model from what is bound to it. Raises `ConfigError` for what would be ignored."""
    model, options, config = given, dict[str, Any](), RunnableConfig()
    while isinstance(model, RunnableBinding):
        if model.config_factories:
            raise ConfigError("a model's with_listeners is not supported. Use callbacks")
        options, config = {**model.kwargs, **options}, {**model.config, **config}
        model = model.bound
    if isinstance(model, DynamicRunnable) or hasattr(model, "_configurable_fields"):
        raise ConfigError(
            "a model with configurable_fields or configurable_alternatives is never given a "
            "config here. Pass the model with those values set, and give each agent its own"
        )
    if not (isinstance(model, Runnable) and hasattr(model, "bind_tools")):
        wrapper = (
            "with_retry: set the team's retry_policy"
            if type(model).__name__ == "RunnableRetry"
            else repr(given)
        )
        raise ConfigError(
            f'a model is a LangChain chat model, "provider:NAME" or "local", not {wrapper}'
        )
    if taken := options.keys() & {"tools", "tool_choice", "functions"}:
        raise ConfigError(
            f"the model has {min(taken)} bound to it. List tools on the agent instead"
        )
    return model, Binding(options, config)
