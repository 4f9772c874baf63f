"""Putting the calls of a stream together, so that none is dropped or doubled."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import BaseMessage, ToolCallChunk

from retinue.core.limits import MAX_CALLS_PER_TURN


@dataclass
class _Call:
    id: str | None
    name: str
    index: int | None
    pieces: list[str] = field(default_factory=list)
    chunks: int = 0

    @property
    def arguments(self) -> str:
        """The call's pieces joined, or the last alone if it restates and extends the others."""
        joined, last = "".join(self.pieces), "".join(self.pieces[-1:])
        is_restated = last.startswith(joined[: -len(last)]) and not _is_whole(joined)
        return last if is_restated and _is_whole(last) else joined


class StreamedCalls(AsyncCallbackHandler):
    """Collects a stream's calls. As a callback, it also hears a model that streams unasked."""

    run_inline = True

    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools
        self._calls: list[_Call] = []
        self._latest: dict[object, _Call] = {}

    def add(self, chunk: BaseMessage | None) -> None:
        for piece in getattr(chunk, "tool_call_chunks", ()):
            self._place(piece)

    async def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        self.add(getattr(chunk, "message", None))

    def written(self) -> list[dict[str, Any]]:
        """The calls as Chat Completions has them, with their arguments as they were written."""
        written, alike = [], defaultdict[tuple[str, str], list[_Call]](list)
        for call in self._calls:
            arguments = call.arguments
            gist = repr(_parsed(arguments))
            if not any(_repeats(call, earlier) for earlier in alike[call.name, gist]):
                written.append(
                    {"id": call.id, "function": {"name": call.name, "arguments": arguments}}
                )
                # A server may close a call with its name and no arguments.
                for key in {gist, repr(None)}:
                    alike[call.name, key] = [*alike[call.name, key][-MAX_CALLS_PER_TURN:], call]
        return written

    def _place(self, piece: ToolCallChunk) -> None:
        """Servers leave out or repeat a call's index, id and name, and some split the name."""
        index, id, name, arguments = piece["index"], piece["id"], piece["name"], piece["args"]
        call = self._latest.get(index)
        if call is None and index is None and not name and self._calls:
            call = self._calls[-1]
        if call is None or (name and self._begins_another(call, id, name, arguments or "")):
            call = self._latest[index] = _Call(id, name or "", index)
            self._calls.append(call)
        elif name and name != call.name:
            call.name = name if self._is_restated(call, name) else call.name + name
        call.id, call.chunks = call.id or id, call.chunks + 1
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


def _repeats(call: _Call, earlier: _Call) -> bool:
    """Return whether a call is an earlier, equal one sent again.

    Two without ids that each come whole are two calls, as Gemini's are.
    """
    if call.id and earlier.id:
        return call.id == earlier.id
    is_restated = (call.chunks == 1 or not call.pieces) and (earlier.chunks > 1 or bool(earlier.id))
    return is_restated and call.index in (None, earlier.index)


def _is_whole(arguments: str) -> bool:
    return isinstance(_parsed(arguments), dict)


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments, strict=False) if arguments else None
    except (ValueError, RecursionError):
        return arguments
