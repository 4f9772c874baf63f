"""Whether anything listens to LangChain's callbacks. If nothing does, their cost can be saved."""

from langchain_core.runnables.config import var_child_runnable_config


def inherited_handlers() -> list[object] | None:
    """Those of the graph that this code runs in, tracers included. Outside one, None: not known."""
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
    return getattr(callbacks, "handlers", None)
