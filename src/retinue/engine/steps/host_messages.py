"""An agent's turns in a LangGraph host's stream of `messages`, as the journal has them."""

import uuid
from typing import Any, Self

from langchain_core.messages import LC_ID_PREFIX, AIMessage, AIMessageChunk
from langgraph.graph.message import push_message

from retinue.core.events import ModelReplied
from retinue.core.internals import streamed_messages
from retinue.engine.runtime.step import Step


class HostMessage:
    def __init__(self, *, in_chunks: bool) -> None:
        self.id, self.in_chunks = f"{LC_ID_PREFIX}-{uuid.uuid4()}", in_chunks

    @classmethod
    def if_wanted(cls, step: Step) -> Self | None:
        """Make a message if a host streams them. A nested team's subtasks are left out."""
        form = None if step.outer and step.task.parent else streamed_messages()
        return cls(in_chunks=form == "chunks") if form else None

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
