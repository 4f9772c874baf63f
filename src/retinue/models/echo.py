"""What a provider wants back from its own earlier replies, and no other provider may get.

A reply's `echo` keeps it in the journal. Prompts are built from text and calls alone, and the echo
is put back only when a prompt is on its way to the model that it came from.
"""

import hashlib
import json
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import AIMessageChunk

from retinue.core.events import ModelReplied
from retinue.core.secrets import PLACEHOLDER
from retinue.core.text import as_json, storable

REASONING_FIELDS = {
    # The field of a Chat Completions message, and who sends it and wants it back.
    "reasoning_content": "DeepSeek (its guide to thinking mode), llama.cpp",
    "reasoning": "vLLM and Ollama (their pages on reasoning outputs)",
    "reasoning_details": "OpenRouter (its guide to reasoning tokens)",
    "extra_content": "Gemini's compatible endpoint (its guide to thought signatures)",
}
CALL_EXTRAS = "tool_call_extras"
"""The key of the fields that go back on each call of a reply. Gemini signs calls there."""
WHOLE_TEXTS = "whole_texts"
"""A response's answer and commentary as its last event has them, which its deltas may not."""

_REASONING_BLOCKS = {
    "thinking",  # Claude's and Gemini's
    "redacted_thinking",
    "reasoning_content",  # on Bedrock
    "reasoning",  # on the Responses API
}
_CALL_BLOCKS = {
    # The type of a content block that repeats a call, and the keys of its id and its arguments.
    "function_call": ("call_id", "arguments"),
    "tool_use": ("id", "input"),
    "tool_call": ("id", "args"),
}
_NOT_ECHOED = ("tool_calls", "function_call", "refusal", "parsed", WHOLE_TEXTS)
_KEY = "retinue_echo"


@dataclass(frozen=True)
class TargetModel:
    """The model that a prompt is on its way to."""

    family: str
    model: str
    name: str
    """The model's name, as the journal has it."""
    origin: str

    @property
    def is_claude(self) -> bool:
        return self.family == "anthropic" or "claude" in self.model.lower()


@dataclass
class WireFields:
    """The fields of one call's messages that LangChain's Chat Completions classes do not carry."""

    to_send_back: Sequence[dict[str, Any]] = ()
    """The fields to send back on each of the prompt's assistant messages."""
    last_mark: dict[str, str] | None = None
    """A `cache_control` for the last message. LangChain would take it off a tool's result."""
    received: dict[str, Any] = field(default_factory=dict)
    has_reasoning: bool = False
    body: bytearray | None = None
    """A buffer that receives the reply's bytes, if they are wanted."""
    _pieces: list[AIMessageChunk] = field(default_factory=list)
    _calls: list[dict[str, Any]] = field(default_factory=list)

    def note(self, fields: dict[str, Any]) -> None:
        if given := {key: value for key, value in fields.items() if value is not None}:
            self.has_reasoning = self.has_reasoning or has_reasoning("", given)
            self._pieces.append(AIMessageChunk(content="", additional_kwargs=given))

    def note_call(self, extras: dict[str, Any]) -> None:
        self._calls.append(extras)

    def fields(self) -> dict[str, Any]:
        merged = (self._pieces[0] + self._pieces[1:]).additional_kwargs if self._pieces else {}
        return merged | self.received | ({CALL_EXTRAS: self._calls} if any(self._calls) else {})


current_exchange: ContextVar[WireFields | None] = ContextVar("retinue_exchange", default=None)


def echo_of(message: AIMessage) -> dict[str, Any]:
    extras = {
        k: v for k, v in message.additional_kwargs.items() if v is not None and k not in _NOT_ECHOED
    }
    echo: dict[str, Any] = {"additional_kwargs": extras} if extras else {}
    if isinstance(message.content, list):
        about = message.response_metadata
        echo["content"] = [_without_arguments(block) for block in message.content]
        echo["response_metadata"] = {
            k: about[k] for k in ("model_provider", "output_version") if k in about
        }
    return json.loads(storable(as_json(echo))) if echo else {}


def without_text(echo: dict[str, Any]) -> dict[str, Any]:
    """The echo without what the model said. Its reasoning stays, for its provider."""
    if "content" not in echo:
        return echo
    return echo | {"content": [block for block in echo["content"] if _type(block) != "text"]}


def as_message(reply: ModelReplied) -> AIMessage:
    """The reply as any model can read it. Its echo rides along unseen, for `for_model`."""
    return AIMessage(
        reply.text,
        tool_calls=[{"id": c.id, "name": c.name, "args": c.arguments} for c in reply.calls],
        response_metadata={_KEY: (reply.model, reply.echo)} if reply.echo else {},
    )


def for_model(
    messages: Sequence[BaseMessage], tools: Sequence[Any], target: TargetModel
) -> list[BaseMessage]:
    """The messages with this model's own echoes put back, less the blocks that no longer hold."""
    sent: list[BaseMessage] = []
    prefix = Prefix(tools, sent)
    for message in messages:
        if kept := message.response_metadata.get(_KEY):
            assert isinstance(message, AIMessage)
            model, echo = kept
            is_own = echo["origin"] == target.origin if "origin" in echo else model == target.name
            is_valid = is_own and ("prefix" not in echo or echo["prefix"] == prefix.digest())
            message = _restored(message, echo if is_own else {}, keep_reasoning=is_valid)
        sent.append(message)
    return sent


class Prefix:
    """A digest of a prompt's tools and of a list of messages, which may grow between uses."""

    def __init__(self, tools: Sequence[Any], messages: Sequence[BaseMessage]) -> None:
        self._tools, self._messages = tools, messages
        self._hash, self._read = hashlib.sha256(), 0

    def digest(self) -> str:
        if not self._read:
            self._hash.update(json.dumps(self._tools).encode())
        for message in self._messages[self._read :]:
            said = [message.type, message.content, getattr(message, "tool_calls", None)]
            self._hash.update(json.dumps(said, sort_keys=True).encode())
        self._read = len(self._messages)
        return self._hash.hexdigest()[:16]


def sign(echo: dict[str, Any], target: TargetModel, prefix: Prefix) -> None:
    """Note which model an echo is from and, for Claude, what its reasoning holds for.

    By Claude's page on prefix checks, that is only while all before it is unchanged.
    """
    if echo:
        echo["origin"] = target.origin
        if target.is_claude or target.family == "bedrock":  # where an ARN may hide the model's name
            echo["prefix"] = prefix.digest()


def has_reasoning(content: str | list[Any], fields: dict[str, Any]) -> bool:
    """Whether a reply, or a piece of one, has reasoning apart from its text."""
    blocks = content if isinstance(content, list) else ()
    return any(map(fields.get, REASONING_FIELDS)) or any(
        _type(block) in _REASONING_BLOCKS for block in blocks
    )


def is_commentary(block: Any) -> bool:
    """Return whether the Responses API marked a block as said on the way to the answer."""
    return isinstance(block, dict) and "commentary" in (
        block.get("phase"),
        block.get("extras", {}).get("phase"),
    )


def _restored(message: AIMessage, echo: dict[str, Any], *, keep_reasoning: bool) -> AIMessage:
    blocks, extras = echo.get("content", []), echo.get("additional_kwargs", {})
    thoughts = [block for block in blocks if _type(block) in _REASONING_BLOCKS]
    # Redaction spoils a signature or a ciphertext.
    if thoughts and (not keep_reasoning or PLACEHOLDER in as_json(thoughts)):
        # The Responses API refuses a call's own item without the reasoning that led to it.
        blocks = [b for b in blocks if _type(b) not in (*_REASONING_BLOCKS, "function_call")]
    if not keep_reasoning or ("prefix" in echo and PLACEHOLDER in as_json(extras)):
        extras = {key: value for key, value in extras.items() if key not in REASONING_FIELDS}
    content = (
        _with_calls(_with_text(blocks, str(message.text)), message) if "content" in echo else []
    )
    return AIMessage(
        content or message.content,
        tool_calls=message.tool_calls,
        additional_kwargs=extras,
        response_metadata=echo.get("response_metadata", {}),
    )


def _with_text(blocks: list[Any], text: str) -> list[Any]:
    """The blocks with the answer as the prompt has it, which may be cut or cleaned."""
    answer = [n for n, b in enumerate(blocks) if _type(b) == "text" and not is_commentary(b)]
    if AIMessage([blocks[n] for n in answer]).text == text:
        return blocks
    others = [block for n, block in enumerate(blocks) if n not in answer]
    place = answer[0] if answer else len(others)
    return [*others[:place], *([{"type": "text", "text": text}] if text else []), *others[place:]]


def _with_calls(blocks: list[Any], message: AIMessage) -> list[Any]:
    """The blocks with the calls as the prompt has them: repaired, and shortened once they are old.

    Where the two do not pair up, LangChain writes the calls anew from `tool_calls`.
    """
    if sum(_type(block) in _CALL_BLOCKS for block in blocks) != len(message.tool_calls):
        return [block for block in blocks if _type(block) not in _CALL_BLOCKS]
    calls, filled = iter(message.tool_calls), []
    for block in blocks:
        if keys := _CALL_BLOCKS.get(_type(block)):
            call = next(calls)
            arguments = as_json(call["args"]) if keys[1] == "arguments" else call["args"]
            block = block | {keys[0]: call["id"], keys[1]: arguments}
        filled.append(block)
    return filled


def _without_arguments(block: Any) -> Any:
    """Drop the arguments from a call's block, since the reply's `calls` hold them."""
    keys = _CALL_BLOCKS.get(_type(block))
    return {k: v for k, v in block.items() if k not in (keys[1], "partial_json")} if keys else block


def _type(block: Any) -> str:
    return str(block.get("type")) if isinstance(block, dict) else "text"
