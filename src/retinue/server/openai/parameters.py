"""The body of a Chat Completions request: what is used, what is refused, and what is ignored."""

import re
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

_OWN_TOOLS = "The team calls only its own tools"
_REFUSED: dict[str, tuple[tuple[Any, ...], str]] = {
    # Each with the values that ask for nothing, and why no other can be honoured.
    "n": ((1,), "The team gives one answer"),
    "stop": (([], ""), "The team's answer is never cut"),
    "tool_choice": (("auto", "none"), _OWN_TOOLS),
    "function_call": (("auto", "none"), _OWN_TOOLS),
    "web_search_options": ((), _OWN_TOOLS),
    "logprobs": ((False,), "The team has no log probabilities"),
    "top_logprobs": ((0,), "The team has no log probabilities"),
    "logit_bias": (({},), "The team's models have their own tokens"),
    "modalities": ((["text"],), "The team answers in text"),
    "audio": ((), "The team answers in text"),
    "moderation": ((), "The team has its own guards"),
}
_NAME = re.compile(r"\w{1,40}", re.ASCII)
_MOST_NAMED = 30


class CompletionMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[dict[str, Any]] | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class NamedSchema(BaseModel):
    definition: dict[str, Any] = Field({"type": "object"}, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class CompletionRequest(BaseModel):
    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)

    messages: list[CompletionMessage]
    model: str | None = None
    """Any name will do, since the server has one team."""
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    user: str | None = None
    """Whom the run is for. With it, the conversation keeps one thread."""
    safety_identifier: str | None = None
    """The same as `user`."""

    @model_validator(mode="after")
    def _asks_for_nothing_impossible(self) -> Self:
        for name, (harmless, why) in _REFUSED.items():
            if (self.model_extra or {}).get(name) not in (None, *harmless):
                raise ValueError(f"the parameter {name} is not supported. {why}, so leave it out")
        return self

    @property
    def ignored(self) -> list[str]:
        """Those that front ends send unasked, such as `temperature`. The team's settings hold."""
        given = (name for name, value in (self.model_extra or {}).items() if value is not None)
        return sorted(n for n in given if n not in _REFUSED and _NAME.fullmatch(n))[:_MOST_NAMED]

    @property
    def result_type(self) -> dict[str, Any] | None:
        if not (wanted := self.response_format) or wanted.type == "text":
            return None
        return wanted.json_schema.definition if wanted.json_schema else {"type": "object"}
