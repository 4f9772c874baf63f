"""What a model is asked."""

from collections.abc import Callable, Container, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage

from retinue.core.media import Media
from retinue.core.situation import Situation

# Set during a model call, for the scripted model. As an argument of the call it would
# reach every tracer, among the parameters, which no setting of theirs hides.
current_situation: ContextVar[Situation | None] = ContextVar("retinue_situation", default=None)


@dataclass(frozen=True)
class PromptMedia:
    """An image or a PDF in a prompt. Its functions block."""

    media: Media
    read: Callable[[], bytes]
    text: Callable[[], str]
    """What stands for a PDF, for a model that cannot take one."""
    only_as_text: bool = False


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[BaseMessage]
    situation: Situation
    tools: Sequence[dict[str, Any]] = field(default_factory=list)
    result_schema: dict[str, Any] | None = None
    """The JSON Schema that a final answer must have."""
    mends_result: bool = False
    """Whether an answer was sent back for not fitting the schema, so that no more calls are due."""
    acts: bool = False
    """Whether the agent works through tools or other agents, rather than only writes."""
    call_is_due: bool = False
    """Whether the agent has nothing to answer from yet, so that a guided model must make a call."""
    need_approval: Container[str] = ()
    """The tools whose calls a person may have to approve."""
    media: Mapping[str, Sequence[PromptMedia]] = field(default_factory=dict)
    """What goes with the opening message and, by call id, with tools' results."""
    provider_tools: Sequence[Any] = ()
    """Tools that the provider runs or loads itself, as its class's `bind_tools` takes them."""
    tool_choice: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments for this call alone, which middleware has set."""
    is_private: bool = False
    """Whether a guard has yet to pass the reply, so that no stream may carry it."""

    @property
    def tool_names(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.tools]
