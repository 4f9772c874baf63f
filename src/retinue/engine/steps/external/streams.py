"""Reading the streams of a specialist's graph: its tokens, its progress, and how it ends."""

import contextvars
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.types import Interrupt

from retinue.core.secrets import RedactedStream
from retinue.core.text import storable
from retinue.engine.steps.host_messages import HostMessage
from retinue.engine.steps.user_code import UserCode


class GraphStreams:
    """Reads a graph's streams. Make it in the agent's node, whose context has a host's stream."""

    def __init__(self, code: UserCode) -> None:
        self._step, self._in_the_node = code.step, contextvars.copy_context()
        host = HostMessage.if_wanted(self._step)
        self._to_host = bool(host and host.in_chunks)
        is_wanted = self._to_host or self._step.journal.streams_tokens
        self._has_tokens = is_wanted and not code.is_guarded
        self._messages: dict[str | None, tuple[RedactedStream, list[str], str | None]] = {}
        self.output: Any = None
        self.interrupts: dict[str, Interrupt[Any]] = {}

    async def read(self, graph: Any, given: Any, config: Any, deps: Any) -> None:
        modes = ["values", "updates", "custom", *(["messages"] if self._has_tokens else [])]
        how = {"stream_mode": modes, "output_keys": graph.output_channels, "durability": "sync"}
        async with aclosing(
            graph.astream(given, config, context=deps, subgraphs=True, **how)
        ) as all:
            async for namespace, mode, data in all:
                if mode == "custom":
                    self._step.report(data)
                elif mode == "messages":
                    self._in_the_node.run(self._write, data[0])
                elif namespace:
                    continue
                elif isinstance(data, dict) and "__interrupt__" in data:
                    self.interrupts |= {each.id: each for each in data["__interrupt__"]}
                elif mode == "values":
                    self.output = data
        for tokens, _, _ in self._messages.values():
            self._in_the_node.run(tokens.finish)

    def has_shown(self, answer: str) -> tuple[bool, str | None]:
        """Whether the answer was streamed, and under which id a host got it."""
        shown = [id for _, pieces, id in self._messages.values() if "".join(pieces) == answer]
        return bool(shown), shown[-1] if shown else None

    def _write(self, message: Any) -> None:
        if not (isinstance(message, AIMessage) and message.text):
            return
        if message.id not in self._messages:
            host = HostMessage(in_chunks=True) if self._to_host else None
            readers: list[Callable[[str], None]] = [host.write] if host else []
            readers += [self._step.token_stream()] if self._step.journal.streams_tokens else []
            tokens = RedactedStream(self._step.journal.redactor, *readers)
            self._messages[message.id] = tokens, [], host.id if host else None
        tokens, pieces, _ = self._messages[message.id]
        pieces.append(text := storable(str(message.text)))
        tokens.write(text)
