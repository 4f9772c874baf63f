"""An agent's turns in a LangGraph host's stream of `messages`, as the journal has them."""

import uuid
from typing import Any, Self

from langchain_core.messages import LC_ID_PREFIX, AIMessage, AIMessageChunk
from langgraph.graph.message import push_message

from retinue.core.callbacks import inherited_handlers
from retinue.core.events import ModelReplied

# LangGraph has no public way to ask which streams are being read.
_READS_CHUNKS = "StreamMessagesHandler"
_READS_WHOLE_MESSAGES = "StreamMessagesHandlerV2"


class HostMessage:
    def __init__(self, *, in_chunks: bool) -> None:
        self.id, self.in_chunks = f"{LC_ID_PREFIX}-{uuid.uuid4()}", in_chunks

    @classmethod
    def if_wanted(cls) -> Self | None:
        readers = {type(handler).__name__ for handler in inherited_handlers() or ()}
        if readers.isdisjoint((_READS_CHUNKS, _READS_WHOLE_MESSAGES)):
            return None
        return cls(in_chunks=_READS_WHOLE_MESSAGES not in readers)

    def write(self, text: str) -> None:
        push_message(AIMessageChunk(content=text, id=self.id), state_key=None)

    def finish(self, reply: ModelReplied) -> None:
        tokens = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
        fields: dict[str, Any] = {
            "id": self.id,
            "tool_calls": [{"id": c.id, "name": c.name, "args": c.arguments} for c in reply.calls],
            "usage_metadata": {**tokens, "total_tokens": sum(tokens.values())},
        }
        if self.in_chunks:
            push_message(
                AIMessageChunk(content="", chunk_position="last", **fields), state_key=None
            )
        else:
            push_message(AIMessage(reply.text, **fields), state_key=None)
