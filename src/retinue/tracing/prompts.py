"""Prompts in the journal. Each call records only what differs from its task's call before."""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from retinue.core.events import Event, ModelCalled, PromptMessage
from retinue.core.situation import Situation
from retinue.core.text import as_json, count, storable

Recorded = tuple[list[PromptMessage], list[dict[str, Any]]]
"""A prompt's messages and tools."""

_ROLES = {"human": "user", "ai": "assistant"}


def recorded_form(messages: Sequence[BaseMessage], situation: Situation) -> list[PromptMessage]:
    """The thread's earlier exchanges are stored with their own runs, so here is a count."""
    form = [
        PromptMessage(role=_ROLES.get(m.type, m.type), text=storable(_text(m))) for m in messages
    ]
    if exchanges := len(situation.history):
        summary = PromptMessage(role="thread", text=count(exchanges, "earlier exchange"))
        form[1 : 1 + situation.history_length] = [summary]
    return form


def as_change(called: ModelCalled, prompt: Recorded, before: Recorded | None) -> ModelCalled:
    messages, tools = prompt
    earlier, earlier_tools = before or ([], [])
    same = (new == old for new, old in zip(messages, earlier, strict=False))
    called.kept = next(
        (n for n, equal in enumerate(same) if not equal), min(len(messages), len(earlier))
    )
    called.messages = [message.model_copy() for message in messages[called.kept :]]
    called.tools = None if before and tools == earlier_tools else tools
    return called


def whole_prompts(journal: Sequence[Event]) -> Iterator[tuple[ModelCalled, Recorded]]:
    latest: dict[str | None, Recorded] = {}
    for event in journal:
        if isinstance(event, ModelCalled):
            messages, tools = latest.get(event.task, ([], []))
            latest[event.task] = (
                [*messages[: event.kept], *event.messages],
                tools if event.tools is None else event.tools,
            )
            yield event, latest[event.task]


def _text(message: BaseMessage) -> str:
    calls = message.tool_calls if isinstance(message, AIMessage) else ()
    return "\n".join(
        filter(None, [str(message.text), *(f"{c['name']}({as_json(c['args'])})" for c in calls)])
    )
