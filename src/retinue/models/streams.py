"""Putting a streamed reply together, so that it has the text and calls of the whole reply."""

from collections.abc import Callable, Collection
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks

from retinue.models.echo import current_exchange, has_reasoning, is_commentary
from retinue.models.streamed_calls import StreamedCalls
from retinue.models.tags import TaggedStream, Tags

_WRITTEN_CALLS = [
    f'{fence}{many}{{"name"' for fence in ("", "```", "```json") for many in ("", "[")
]
_TELLING_PIECES = 20


class StreamedReply:
    def __init__(
        self, tools: Collection[str], on_token: Callable[[str], None], tags: Tags = "any"
    ) -> None:
        self._tools, self._on_token = tools, on_token
        self._chunks: list[Any] = []
        self._text = TaggedStream(tags)
        self._commentary: set[object] = set()
        self._calls = StreamedCalls(tools)
        self._held: list[str] | None = []
        """The start of the text, for as long as it may be a call that is written out as JSON."""

    def add(self, chunk: AIMessage) -> None:
        self._chunks.append(chunk)
        exchange = current_exchange.get()
        if self._text.tags == "any" and (
            (exchange and exchange.has_reasoning)
            or has_reasoning(chunk.content, chunk.additional_kwargs)
        ):
            self._text.tags = "paired"
        for block in [chunk.content] if isinstance(chunk.content, str) else chunk.content:
            if isinstance(block, str):
                self._show(self._text.feed(block))
            elif is_commentary(block):
                self._commentary.add(block.get("index"))
            elif block.get("type") == "text" and block.get("index") not in self._commentary:
                self._show(self._text.feed(block.get("text") or ""))
        self._calls.add(chunk)

    def whole(self) -> AIMessage:
        """The message. Its calls are as they were written, under `tool_calls` in its extras."""
        if not isinstance(self._chunks[0], AIMessageChunk):
            return self._chunks[0]  # type: ignore[no-any-return]
        message = add_ai_message_chunks(*self._chunks)
        message.additional_kwargs["tool_calls"] = self._calls.written()
        return message

    def release(self, answer: str) -> None:
        """Pass on text that was held back, if it has turned out to be the answer."""
        if answer and (rest := "".join([*(self._held or ()), self._text.rest(answer)])):
            self._on_token(rest)

    def _show(self, text: str) -> None:
        if text and self._held is not None:
            self._held.append(text)
            if self._tools and _may_be_a_call("".join(self._held[:_TELLING_PIECES])):
                return
            text, self._held = "".join(self._held), None
        if text:
            self._on_token(text)


def _may_be_a_call(start: str) -> bool:
    start = "".join(start.split())
    return any(call.startswith(start[: len(call)]) for call in _WRITTEN_CALLS)
