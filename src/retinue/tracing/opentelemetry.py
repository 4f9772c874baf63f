"""Whether spans are sent and where to, as OpenTelemetry's environment variables say."""

import logging
import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from retinue.core.errors import missing_extra
from retinue.core.services import Tracing
from retinue.core.threads import in_thread
from retinue.tracing.exports import exports_content

logger = logging.getLogger("retinue")

_CONTENT_IN_SPANS = ("true", "span_only", "span_and_event")
_PROTOCOLS = {"http/protobuf": "http", "grpc": "grpc"}


def wants_opentelemetry(settings: Tracing) -> bool:
    if _variable("SDK_DISABLED") == "true":
        return False
    if settings.opentelemetry is None:
        return bool(_exporters()) and _can_export()
    return settings.opentelemetry


def spans_hold_content(settings: Tracing) -> bool:
    mode = _variable("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    return exports_content(settings, mode in _CONTENT_IN_SPANS if mode else None)


async def prepare_spans(settings: Tracing) -> None:
    if wants_opentelemetry(settings):
        await in_thread(tracer)


def tracer() -> Any:
    """The application's provider if it has one, else one that exports over OTLP. May block."""
    if not _is_installed():
        raise missing_extra("OpenTelemetry", "otel")
    from opentelemetry import trace

    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider) and _exporters():
        provider = _own_provider(*(f"{k}={v}" for k, v in os.environ.items() if k[:5] == "OTEL_"))
    return provider.get_tracer("retinue")


@cache
def _own_provider(*_variables: str) -> Any:
    """The SDK reads the variables itself, but only once, and in a notebook they change."""
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    stated = _variable("BSP_MAX_QUEUE_SIZE")
    queue = None if stated else 65_536  # a wide plan outruns the default
    is_short = stated.isdigit() and int(stated) < 512 and not _variable("BSP_MAX_EXPORT_BATCH_SIZE")
    batch = int(stated) if is_short else None  # the SDK refuses its own default then
    for name in _exporters():
        try:
            provider.add_span_processor(
                BatchSpanProcessor(_exporter(name), queue, max_export_batch_size=batch)
            )
        except (ImportError, ValueError) as error:
            logger.warning("No spans are sent to the exporter %s: %s", name, error)
    return provider


def _exporter(name: str) -> Any:
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter

    if name == "console":
        return ConsoleSpanExporter(out=sys.stderr)
    protocol = _otlp("PROTOCOL") or "http/protobuf"
    if name != "otlp" or protocol not in _PROTOCOLS:
        raise ValueError("Retinue has console, and otlp with the protocol http/protobuf or grpc.")
    package = f"opentelemetry.exporter.otlp.proto.{_PROTOCOLS[protocol]}"
    return import_module(f"{package}.trace_exporter").OTLPSpanExporter()


def _exporters() -> list[str]:
    named = _variable("TRACES_EXPORTER") or ("otlp" if _otlp("ENDPOINT") else "")
    return [name for name in map(str.strip, named.split(",")) if name not in ("", "none")]


def _otlp(option: str) -> str:
    return _variable(f"EXPORTER_OTLP_TRACES_{option}") or _variable(f"EXPORTER_OTLP_{option}")


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _is_installed() -> bool:
    return bool(find_spec("opentelemetry") and find_spec("opentelemetry.sdk"))


@cache
def _can_export() -> bool:
    """The variable may be meant for another program, so a missing extra must not stop a run."""
    if not _is_installed():
        logger.warning("%s", missing_extra("OpenTelemetry", "otel"))
    return _is_installed()
