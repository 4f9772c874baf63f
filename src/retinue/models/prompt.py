"""What a model is asked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage

from retinue.core.situation import Situation


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[BaseMessage]
    situation: Situation
    tools: Sequence[dict[str, Any]] = field(default_factory=list)
