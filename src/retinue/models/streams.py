"""Putting a streamed reply together, so that it has the text and calls of the whole reply."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, ToolCallChunk
from langchain_core.messages.ai import add_ai_message_chunks

from retinue.models.echo import is_commentary
from retinue.models.tags import TaggedText

_WRITTEN_CALLS = [
    f'{fence}{many}{{"name"' for fence in ("", "```", "```json") for many in ("", "[")
]
_TELLING_PIECES = 20


@dataclass
class _Call:
    id: str | None
    name: str
    pieces: list[str] = field(default_factory=list)
    may_be_a_repeat: bool = False

    @property
    def arguments(self) -> str:
        """Its pieces, or the last one alone if that says all the others again, and more."""
        joined, last = "".join(self.pieces), "".join(self.pieces[-1:])
        is_restated = last.startswith(joined[: -len(last)]) and not _is_whole(joined)
        return last if is_restated and _is_whole(last) else joined


class StreamedReply:
    def __init__(self, tools: Collection[str], on_token: Callable[[str], None]) -> None:
        self._tools, self._on_token = tools, on_token
        self._chunks: list[Any] = []
        self._text = TaggedText()
        self._commentary: set[object] = set()
        self._calls: list[_Call] = []
        self._latest: dict[object, _Call] = {}
        self._held: list[str] | None = []
        """The start of the text, for as long as it may be a call that is written out as JSON."""

    def add(self, chunk: AIMessage) -> None:
        self._chunks.append(chunk)
        for block in [chunk.content] if isinstance(chunk.content, str) else chunk.content:
            if isinstance(block, str):
                self._show(self._text.feed(block))
            elif is_commentary(block):
                self._commentary.add(block.get("index"))
            elif block.get("type") == "text" and block.get("index") not in self._commentary:
                self._show(self._text.feed(block.get("text") or ""))
        for piece in getattr(chunk, "tool_call_chunks", ()):
            self._place(piece)

    def whole(self) -> AIMessage:
        """The message. Its calls are as they were written, under `tool_calls` in its extras."""
        self._show(self._text.feed("", last=True))
        if not isinstance(self._chunks[0], AIMessageChunk):
            return self._chunks[0]  # type: ignore[no-any-return]
        message = add_ai_message_chunks(*self._chunks)
        message.additional_kwargs["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            for call, before in zip(self._calls, [None, *self._calls], strict=False)
            if not (call.may_be_a_repeat and before and _repeats(call, before))
        ]
        return message

    def release(self, answer: str) -> None:
        """Pass on text that was held back, if it has turned out to be the answer."""
        if self._held and answer:
            self._on_token("".join(self._held))

    def _show(self, text: str) -> None:
        if text and self._held is not None:
            self._held.append(text)
            if self._tools and _may_be_a_call("".join(self._held[:_TELLING_PIECES])):
                return
            text, self._held = "".join(self._held), None
        if text:
            self._on_token(text)

    def _place(self, piece: ToolCallChunk) -> None:
        """Servers leave out or repeat a call's index, id and name, and some split the name."""
        index, id, name, arguments = piece["index"], piece["id"], piece["name"], piece["args"]
        call = self._latest.get(index)
        if call is None and index is None and not name and self._calls:
            call = self._calls[-1]
        if call is None or (name and self._begins_another(call, id, name, arguments or "")):
            # With no id, the same call twice in one piece each is two calls, as Gemini sends them.
            repeat = call is not None and (
                id == call.id if id and call.id else len(call.pieces) > 1
            )
            call = self._latest[index] = _Call(id, name or "", may_be_a_repeat=repeat)
            self._calls.append(call)
        elif name and name != call.name:
            call.name = name if self._is_restated(call, name) else call.name + name
        call.id = call.id or id
        if arguments:
            call.pieces.append(arguments)

    def _begins_another(self, call: _Call, id: str | None, name: str, arguments: str) -> bool:
        if id and call.id and id != call.id:
            return True
        if call.pieces:
            is_new = arguments.lstrip().startswith("{") or not arguments
            return name != call.name or (
                is_new and call.pieces[-1].rstrip().endswith("}") and _is_whole(call.arguments)
            )
        goes_on = any(tool.startswith(call.name + name) for tool in self._tools)
        return (
            name != call.name
            and call.name in self._tools
            and not goes_on
            and not self._is_restated(call, name)
        )

    def _is_restated(self, call: _Call, name: str) -> bool:
        return name.startswith(call.name) and call.name not in self._tools and name in self._tools


def _may_be_a_call(start: str) -> bool:
    start = "".join(start.split())
    return any(call.startswith(start[: len(call)]) for call in _WRITTEN_CALLS)


def _repeats(call: _Call, before: _Call) -> bool:
    return call.name == before.name and _parsed(call.arguments) in (None, _parsed(before.arguments))


def _is_whole(arguments: str) -> bool:
    return isinstance(_parsed(arguments), dict)


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments, strict=False) if arguments else None
    except (ValueError, RecursionError):
        return arguments
