"""Sending traces elsewhere. Both ways are off until they are asked for."""

import logging
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

import langsmith
from langchain_core.runnables.config import ensure_config, get_async_callback_manager_for_config
from langsmith.utils import tracing_is_enabled

from retinue.core.callbacks import inherited_handlers
from retinue.core.errors import missing_extra
from retinue.core.services import Tracing


def exports_content(settings: Tracing) -> bool:
    switched_off = os.environ.get("RETINUE_TRACE_CONTENT", "").lower() in (
        "0",
        "false",
        "no",
        "off",
    )
    return settings.content and not switched_off


def wants_opentelemetry(settings: Tracing) -> bool:
    if settings.opentelemetry is None:
        return bool(otlp_endpoint()) and _can_export()
    return settings.opentelemetry


def has_opentelemetry() -> bool:
    return bool(find_spec("opentelemetry") and find_spec("opentelemetry.sdk"))


@cache
def _can_export() -> bool:
    """The variable may be meant for another program, so a missing extra must not stop a run."""
    if not has_opentelemetry():
        logging.getLogger("retinue").warning("%s", missing_extra("OpenTelemetry", "otel"))
    return has_opentelemetry()


def otlp_endpoint() -> str | None:
    return os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get(
        "OTEL_EXPORTER_OTLP_ENDPOINT"
    )


@contextmanager
def langsmith_settings(settings: Tracing) -> Iterator[None]:
    """LangChain does the tracing itself, when LangSmith's variables are set."""
    if exports_content(settings) or not tracing_is_enabled():
        yield
    else:
        with langsmith.tracing_context(client=_client_without_content()):
            yield


@cache
def _client_without_content() -> langsmith.Client:
    return langsmith.Client(hide_inputs=True, hide_outputs=True)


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
