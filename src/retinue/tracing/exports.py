"""Whether an exported trace holds content, and what LangChain sends to LangSmith."""

import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any

import langsmith
from langchain_core.runnables.config import (
    ensure_config,
    get_async_callback_manager_for_config,
    var_child_runnable_config,
)
from langchain_core.tracers.context import tracing_v2_callback_var
from langchain_core.tracers.langchain import LangChainTracer
from langsmith.utils import tracing_is_enabled

from retinue.core.callbacks import inherited_handlers
from retinue.core.services import Tracing
from retinue.tracing.langsmith_filter import (
    Filter,
    FilteredClient,
    nothing,
    without_content,
    without_secrets,
)

_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True)
_SWITCH |= dict.fromkeys(("0", "false", "no", "off"), False)


def exports_content(settings: Tracing, *also_said: bool | None, by_default: bool = False) -> bool:
    """Whether a trace holds content. A no from the team or from the environment outranks a yes."""
    said = {settings.content, switch("RETINUE_TRACE_CONTENT"), *also_said}
    return False not in said and (True in said or by_default)


def switch(variable: str) -> bool | None:
    return _SWITCH.get(os.environ.get(variable, "").strip().lower())


@contextmanager
def langsmith_settings(
    settings: Tracing, redact: Callable[[str], str] | None = None
) -> Iterator[None]:
    """Filter what LangChain sends to LangSmith from inside. `redact` takes secrets out of a text.

    LangChain does the tracing itself, when LangSmith's variables are set or it is given a tracer.
    """
    traced = tracing_is_enabled() or tracing_v2_callback_var.get() or _inherits_a_tracer()
    if not traced:
        yield
        return
    context = langsmith.get_tracing_context()
    chosen: Filter | None = partial(without_secrets, redact) if redact else None
    if not exports_content(settings, by_default=True):
        chosen = partial(without_content, context["metadata"] or {})
    # LangSmith lets an old LANGCHAIN_TRACING_V2=true outrank this switch. Turning tracing off in
    # its context would silence explicit tracers too, so the one that it implies sends nothing.
    unasked = switch("LANGSMITH_TRACING") is False and not (context["enabled"] or context["parent"])
    with ExitStack() as stack:
        if implied := nothing if unasked else chosen:
            stack.enter_context(_filtering_new_tracers(context, implied))
        if chosen:
            stack.enter_context(_filtering_given_tracers(chosen))
        yield


def _inherits_a_tracer() -> bool:
    return any(isinstance(handler, LangChainTracer) for handler in inherited_handlers() or ())


def _filtering_new_tracers(context: dict[str, Any], filter: Filter) -> AbstractContextManager[None]:
    """A new tracer takes the client of the run that it is nested in, else that of the context."""
    changes: dict[str, Any] = {"client": FilteredClient(context["client"], filter)}
    if parent := context["parent"]:
        client = FilteredClient(parent.ls_client, filter)
        changes["parent"] = parent.model_copy(update={"ls_client": client})
    return langsmith.tracing_context(**context | changes)


@contextmanager
def _filtering_given_tracers(filter: Filter) -> Iterator[None]:
    """A user's or a host's own tracer also serves other work, so a copy takes its place."""

    def filtered(handler: Any) -> Any:
        if isinstance(handler, LangChainTracer):
            handler = handler.copy_with_metadata_defaults()
            handler.client = FilteredClient(handler.client, filter)
        return handler

    with ExitStack() as stack:
        if given := tracing_v2_callback_var.get():
            copy = filtered(given)
            stack.callback(tracing_v2_callback_var.reset, tracing_v2_callback_var.set(copy))
            # `get_run_url` reads it.
            stack.callback(
                lambda: setattr(given, "latest_run", copy.latest_run or given.latest_run)
            )
        if _inherits_a_tracer():
            config: Any = var_child_runnable_config.get()
            manager = config["callbacks"].copy()
            copies = {id(handler): filtered(handler) for handler in manager.handlers}
            manager.handlers = list(copies.values())
            manager.inheritable_handlers = [
                copies.get(id(h), h) for h in manager.inheritable_handlers
            ]
            outer = var_child_runnable_config.set(config | {"callbacks": manager})
            stack.callback(var_child_runnable_config.reset, outer)
        yield


@asynccontextmanager
async def traced_tool(name: str, arguments: dict[str, Any]) -> AsyncIterator[list[str]]:
    """Shows a tool call to LangChain's callbacks. Put its result in the list."""
    result = list[str]()
    if inherited_handlers() == []:
        yield result
        return
    callbacks = get_async_callback_manager_for_config(ensure_config())
    run = await callbacks.on_tool_start({"name": name}, str(arguments), name=name, inputs=arguments)
    try:
        yield result
    finally:
        await run.on_tool_end("".join(result))
