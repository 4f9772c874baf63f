"""What a model is asked."""

from collections.abc import Container, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage

from retinue.core.situation import Situation

# Set during a model call, for the scripted model. As an argument of the call it would
# reach every tracer, among the parameters, which no setting of theirs hides.
current_situation: ContextVar[Situation | None] = ContextVar("retinue_situation", default=None)


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[BaseMessage]
    situation: Situation
    tools: Sequence[dict[str, Any]] = field(default_factory=list)
    result_schema: dict[str, Any] | None = None
    """The JSON Schema that a final answer must have."""
    mends_result: bool = False
    """Whether an answer has been sent back for not having it, so that no more calls are due."""
    acts: bool = False
    """Whether the agent works through tools or other agents, rather than only writes."""
    call_is_due: bool = False
    """Whether it has nothing to answer from yet, so that a guided model must make a call."""
    need_approval: Container[str] = ()
    """The tools whose calls a person may have to approve."""
    images: Mapping[str, Sequence[dict[str, str]]] = field(default_factory=dict)
    """Content blocks that go with tools' results, by call id."""

    @property
    def tool_names(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.tools]
