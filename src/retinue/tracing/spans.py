"""A run's events as OpenTelemetry spans, following the GenAI conventions."""

from functools import cache
from typing import Any

from retinue.core import events
from retinue.core.errors import missing_extra
from retinue.core.record import RunRecord
from retinue.core.services import Tracing
from retinue.core.task_record import ENDED
from retinue.core.text import as_json, clip
from retinue.core.threads import in_thread
from retinue.tracing.exports import has_opentelemetry, otlp_endpoint, wants_opentelemetry

_LONGEST_ATTRIBUTE = 20_000


@cache
def tracer() -> Any:
    """The application's provider if it has one, else one that exports over OTLP. Blocks."""
    if not has_opentelemetry():
        raise missing_extra("OpenTelemetry", "otel")
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    provider = trace.get_tracer_provider()
    if otlp_endpoint() and not isinstance(provider, TracerProvider):
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=65_536))
    return provider.get_tracer("retinue")


async def prepare_spans(settings: Tracing) -> None:
    if wants_opentelemetry(settings):
        await in_thread(tracer)


class Spans:
    """A listener. A run has one workflow span for each time that it is started or resumed."""

    def __init__(self, record: RunRecord, content: bool) -> None:
        self._record, self._content = record, content
        self._open: dict[tuple[str | None, ...], Any] = {}

    def __call__(self, event: events.Event) -> None:
        task = event.task
        match event:
            case events.RunStarted() | events.RunResumed():
                self._start(
                    (),
                    None,
                    event,
                    "invoke_workflow",
                    "retinue",
                    {"gen_ai.workflow.name": "retinue"},
                )
            case events.TaskChanged() if event.status in ENDED:
                self._end((task,), event, None if event.status == "done" else event.status)
            case events.HandedOff() | events.Assigned():
                self._end((task,), event)
            case events.ModelCalled():
                about = {
                    "gen_ai.request.model": event.model.split(":", 1)[-1],
                    "gen_ai.provider.name": _provider(event.model),
                }
                said = [
                    {
                        "role": m.role,
                        "parts": [{"type": "text", "content": clip(m.text, _LONGEST_ATTRIBUTE)}],
                    }
                    for m in event.messages
                ]
                about |= self._private("input.messages", said)
                self._start(
                    (task, "chat"),
                    self._agent(event),
                    event,
                    "chat",
                    about["gen_ai.request.model"],
                    about,
                )
            case events.ModelReplied():
                used = {
                    "gen_ai.usage.input_tokens": event.input_tokens,
                    "gen_ai.usage.output_tokens": event.output_tokens,
                }
                self._end(
                    (task, "chat"),
                    event,
                    None,
                    used | self._private("output.messages", _output(event)),
                )
            case events.ModelFailed():
                self._end((task, "chat"), event, "model_failed")
            case events.ToolStarted():
                about = {"gen_ai.tool.name": event.tool, "gen_ai.tool.call.id": event.call}
                about |= self._private("tool.call.arguments", event.arguments)
                self._start(
                    (task, "tool", event.call),
                    self._agent(event),
                    event,
                    "execute_tool",
                    event.tool,
                    about,
                )
            case events.ToolFinished():
                result = self._private("tool.call.result", clip(event.result, _LONGEST_ATTRIBUTE))
                self._end((task, "tool", event.call), event, event.fault, result)
            case events.RunEnded():
                for key in reversed(list(self._open)):
                    self._end(
                        key,
                        event,
                        None if event.status in ("done", "needs_input") else event.status,
                    )

    def _agent(self, event: events.Event) -> Any:
        """The span of the agent that holds the event's task, opened on first need."""
        return self._holder(event.task or "", event.agent or "", event)

    def _holder(self, id: str, agent: str, event: events.Event) -> Any:
        if (id,) not in self._open:
            above = self._record.tasks[id].parent
            parent = self._holder(above.id, above.agent, event) if above else self._open.get(())
            self._start(
                (id,),
                parent,
                event,
                "invoke_agent",
                agent,
                {"gen_ai.agent.name": agent, "retinue.task": id},
            )
        return self._open[id,]

    def _start(
        self,
        key: tuple[str | None, ...],
        parent: Any,
        event: events.Event,
        operation: str,
        name: str,
        about: dict[str, Any],
    ) -> None:
        from opentelemetry import trace

        shared = {
            "gen_ai.operation.name": operation,
            "gen_ai.conversation.id": self._record.started.thread,
            "retinue.run": event.run,
        }
        self._open[key] = tracer().start_span(
            f"{operation} {name}",
            trace.set_span_in_context(parent) if parent else None,
            trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
            shared | about,
            start_time=int(event.time * 1e9),
        )

    def _end(
        self,
        key: tuple[str | None, ...],
        event: events.Event,
        error: str | None = None,
        about: dict[str, Any] | None = None,
    ) -> None:
        from opentelemetry.trace import StatusCode

        if span := self._open.pop(key, None):
            span.set_attributes(about or {})
            if error:
                span.set_attribute("error.type", error)
                span.set_status(StatusCode.ERROR)
            span.end(int(event.time * 1e9))

    def _private(self, name: str, value: Any) -> dict[str, Any]:
        return (
            {f"gen_ai.{name}": value if isinstance(value, str) else as_json(value)}
            if self._content
            else {}
        )


def _provider(model: str) -> str:
    provider = model.partition(":")[0] if ":" in model or model == "local" else "langchain"
    return {"azure_openai": "azure.ai.openai"}.get(provider, provider)


def _output(reply: events.ModelReplied) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = [{"type": "text", "content": reply.text}] if reply.text else []
    parts += [
        {"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments}
        for c in reply.calls
    ]
    ending = {"cut_off": "length", "refusal": "content_filter"}.get(
        reply.flaw or "", "tool_call" if reply.calls else "stop"
    )
    return [{"role": "assistant", "parts": parts, "finish_reason": ending}]
