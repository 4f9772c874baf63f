"""What listens to LangChain's callbacks. If nothing does, their cost can be saved."""

from typing import Any

from langchain_core.runnables.config import var_child_runnable_config


def inherited_handlers() -> list[object] | None:
    """Return the enclosing graph's callback handlers and tracers, or None outside a graph."""
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
    return getattr(callbacks, "handlers", None)


def without_streams(callbacks: Any) -> Any:
    """A copy without the handlers that stream to a graph's caller, as `astream_events` has one."""
    kept = callbacks.copy()
    for handler in callbacks.handlers:
        if hasattr(handler, "tap_output_aiter"):
            kept.remove_handler(handler)
    return kept
