"""What the router made of a request."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Tier = Literal["rule", "examples", "thread", "model", "fallback"]


class Decision(BaseModel):
    """The specialist that a request goes to, or why none was picked."""

    model_config = ConfigDict(frozen=True)

    agent: str | None = None
    """The specialist, or None if the request is left to the supervisor."""
    by: Tier | None = None
    """The tier that picked the specialist."""
    scores: dict[str, float] = {}
    """The likeliest agents by their examples, best first: the pick and its runners-up."""
    reason: str = ""
    """The reason for the decision, in a sentence."""
