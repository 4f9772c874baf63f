"""A run's events as OpenTelemetry spans, following the GenAI conventions."""

from typing import Any

from retinue.core import events
from retinue.core.record import RunRecord
from retinue.core.task_record import ENDED
from retinue.core.text import as_json, clip
from retinue.tracing.opentelemetry import tracer

_LONGEST_ATTRIBUTE = 20_000
_PROVIDERS = {
    # LangChain's names, where the conventions have another.
    "azure_openai": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    **dict.fromkeys(["bedrock", "bedrock_converse", "anthropic_bedrock"], "aws.bedrock"),
    "google_genai": "gcp.gemini",
    "google": "gcp.gen_ai",
    **dict.fromkeys(["google_vertexai", "google_anthropic_vertex"], "gcp.vertex_ai"),
    "ibm": "ibm.watsonx.ai",
    "mistralai": "mistral_ai",
    "xai": "x_ai",
}


class Spans:
    """A listener. A run has one workflow span for each time that it is started or resumed."""

    def __init__(self, record: RunRecord, content: bool) -> None:
        self._record, self._content = record, content
        self._prompts: dict[str | None, list[events.PromptMessage]] = {}
        self._tracer = tracer()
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
                self._prompts.pop(task, None)
                self._end((task,), event, None if event.status == "done" else event.status)
            case events.HandedOff() | events.Assigned():
                self._end((task,), event)
            case events.ModelCalled():
                provider, model = _provider_and_model(event)
                about = {"gen_ai.request.model": model, "gen_ai.provider.name": provider}
                if self._content:  # the event holds only what is new
                    self._prompts[task] = self._prompts.get(task, [])[: event.kept] + event.messages
                said = [
                    {
                        "role": m.role,
                        "parts": [{"type": "text", "content": clip(m.text, _LONGEST_ATTRIBUTE)}],
                    }
                    for m in self._prompts.get(task, ())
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
                used: dict[str, Any] = {
                    "gen_ai.usage.input_tokens": event.input_tokens,
                    "gen_ai.usage.output_tokens": event.output_tokens,
                    "gen_ai.response.finish_reasons": [_ending(event)],
                }
                cached = {
                    "gen_ai.usage.cache_read.input_tokens": event.cached_tokens,
                    "gen_ai.usage.cache_creation.input_tokens": sum(
                        (event.cache_writes or {}).values()
                    ),
                }
                used |= {name: tokens for name, tokens in cached.items() if tokens}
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
            case events.QuestionAsked(interrupts="tool"):
                self._end((task, "tool", event.call), event)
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

        self._end(key, event)  # middleware may make one call again
        shared = {
            "gen_ai.operation.name": operation,
            "gen_ai.conversation.id": self._record.started.thread,
            "retinue.run": event.run,
        }
        self._open[key] = self._tracer.start_span(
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


def _provider_and_model(called: events.ModelCalled) -> tuple[str, str]:
    if called.provider is None:
        provider, _, model = called.model.partition(":")
    else:
        provider, model = called.provider or "langchain", called.model
    return _PROVIDERS.get(provider, provider), model or provider


def _output(reply: events.ModelReplied) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = [{"type": "text", "content": reply.text}] if reply.text else []
    parts += [
        {"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments}
        for c in reply.calls
    ]
    return [{"role": "assistant", "parts": parts, "finish_reason": _ending(reply)}]


def _ending(reply: events.ModelReplied) -> str:
    flaws = {"cut_off": "length", "refusal": "content_filter"}
    return flaws.get(reply.flaw or "", "tool_call" if reply.calls else "stop")
