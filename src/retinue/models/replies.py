"""Reading a model's reply into the journal's terms."""

import json
import re
import uuid
from collections.abc import Container, Sequence
from typing import Any, cast

from langchain_core.exceptions import ModelAPIError
from langchain_core.messages import AIMessage

from retinue.core.events import ModelReplied, ToolCall
from retinue.core.limits import MAX_CALLS_PER_TURN
from retinue.core.text import as_json, one_line, storable
from retinue.models.echo import WHOLE_TEXTS, echo_of, has_reasoning, is_commentary
from retinue.models.endings import ending_of
from retinue.models.prompt import Prompt
from retinue.models.repair import calls_in_tags, calls_in_text, read_arguments
from retinue.models.tags import Tags, read_tags

CHARS_PER_TOKEN = 4
_ADDRESS_ENDS = r"(?![\w/%#?=&-]|\.\w)"  # a longer address is another source
_IMAGE_TOKENS = 1_500
_LIKE_A_CALL = re.compile(r'"(?:arguments|parameters)":')


class BrokenReply(ModelAPIError):
    """A reply that cannot be used, so the call is tried again. It may still have been billed."""

    def __init__(self, why: str, message: AIMessage) -> None:
        super().__init__(why)
        self.billed = billed if _count_reported(billed := ModelReplied(), message) else None


def read_reply(
    message: AIMessage, prompt: Prompt, used_ids: Container[str], tags: Tags = "any"
) -> ModelReplied:
    """Read a model's message. Raises if the provider broke it off, so that the call is retried."""
    ending, reason = ending_of(message)
    if ending == "broken":
        raise BrokenReply(f"the provider broke off its reply ({reason})", message)
    refusal = message.additional_kwargs.get("refusal") or _in_blocks(message, "refusal")
    said, commentary = _texts(message)
    if tags == "any" and has_reasoning(message.content, message.additional_kwargs):
        tags = "paired"
    tagged = read_tags(storable(str(refusal or said)), tags)
    text, written = tagged.answer, _written_calls(message)
    # A server that has read the calls out of the text may leave them in it too.
    made = [(call["name"], _comparable(call["args"])) for call in written]
    written += [
        c for c in calls_in_tags(tagged.calls) if (c["name"], _comparable(c["args"])) not in made
    ]
    may_be_the_answer = prompt.result_schema and _LIKE_A_CALL.search(as_json(prompt.result_schema))
    if not (written or may_be_the_answer) and (written := calls_in_text(text, prompt.tool_names)):
        text = ""
    reply = ModelReplied(
        id=message.id,
        text=text,
        commentary=storable(commentary) or None,
        reasoning=storable(tagged.reasoning or _reasoning(message)) or None,
        calls=_calls(written, used_ids, cut_off=ending == "cut_off"),
        echo=echo_of(message),
    )
    if refusal or ending == "refusal":
        reply.flaw, reply.calls = "refusal", []
    elif ending == "cut_off":
        reply.flaw = "cut_off"
    if not _count_reported(reply, message):
        said = "".join(filter(None, [reply.reasoning, reply.commentary, reply.text]))
        size = len(said) + sum(len(as_json(call.arguments)) for call in reply.calls)
        reply.input_tokens = estimate_tokens(prompt)
        reply.output_tokens, reply.estimated = size // CHARS_PER_TOKEN + 1, True
    return reply


def _count_reported(reply: ModelReplied, message: AIMessage) -> bool:
    """Whether the provider has reported any tokens."""
    if not (usage := message.usage_metadata) or not usage["input_tokens"]:
        return False
    reply.input_tokens, reply.output_tokens = usage["input_tokens"], usage["output_tokens"]
    _count_cached(reply, cast(dict[str, int], usage.get("input_token_details", {})))
    return True


def _count_cached(reply: ModelReplied, details: dict[str, int]) -> None:
    """langchain-openai puts the service tier in front of each key, and others a cache's life."""
    reply.service_tier = next((tier for tier in ("flex", "priority") if tier in details), None)
    tier = f"{reply.service_tier}_" if reply.service_tier else ""
    reply.cached_tokens = min(details.get(f"{tier}cache_read") or 0, reply.input_tokens) or None
    writes = {
        "default": details.get(f"{tier}cache_creation") or details.get("ephemeral_5m_input_tokens"),
        "1h": details.get("ephemeral_1h_input_tokens"),
    }
    reply.cache_writes = {life: tokens for life, tokens in writes.items() if tokens} or None


def _texts(message: AIMessage) -> tuple[str, str]:
    """The answer, and the commentary that led up to it."""
    if whole := message.additional_kwargs.get(WHOLE_TEXTS):
        return whole["answer"], whole["commentary"]
    if isinstance(message.content, str) or not any(map(is_commentary, message.content)):
        return str(message.text), ""
    answer = AIMessage([block for block in message.content if not is_commentary(block)])
    remarks = (AIMessage([block]).text for block in message.content if is_commentary(block))
    return str(answer.text), "\n\n".join(remarks)


def _written_calls(message: AIMessage) -> list[dict[str, Any]]:
    """List the calls with their arguments as written, since LangChain's reading hides mistakes."""
    if raw := message.additional_kwargs.get("tool_calls"):
        functions = ((call.get("id"), call.get("function") or {}) for call in raw)
        return [
            {"id": id, "name": f.get("name"), "args": f.get("arguments")} for id, f in functions
        ]
    parsed: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return [{"name": None, "args": None, **call} for call in parsed]


def _comparable(arguments: Any) -> Any:
    try:
        return read_arguments(arguments)
    except ValueError:
        return arguments


def estimate_tokens(prompt: Prompt) -> int:
    size = len(as_json(prompt.tools))
    for message in prompt.messages:
        size += len(str(message.content)) + 16
        if isinstance(message, AIMessage) and message.tool_calls:
            size += len(as_json(message.tool_calls))
    return size // CHARS_PER_TOKEN + 1 + _IMAGE_TOKENS * sum(map(len, prompt.media.values()))


def _reasoning(message: AIMessage) -> str:
    given = (message.additional_kwargs.get(field) for field in ("reasoning_content", "reasoning"))
    return next((text for text in given if text and isinstance(text, str)), "") or _in_blocks(
        message, "reasoning"
    )


def _in_blocks(message: AIMessage, kind: str) -> str:
    if isinstance(message.content, str):
        return ""
    blocks: list[Any] = message.content_blocks
    return "\n".join(block.get(kind, "") for block in blocks if block["type"] == kind)


def _calls(written: Sequence[Any], used_ids: Container[str], cut_off: bool) -> list[ToolCall]:
    calls: dict[str, ToolCall] = {}
    seen: set[tuple[str, str, str]] = set()
    for raw in written:
        call = ToolCall(id=storable(raw.get("id") or ""), name=storable(raw["name"] or "unnamed"))
        try:
            if cut_off:
                raise ValueError("your reply was cut off, so this call was not run. Be shorter")
            if len(written) > MAX_CALLS_PER_TURN:
                raise ValueError(f"one turn can make {MAX_CALLS_PER_TURN:,} calls")
            call.arguments = read_arguments(raw["args"])
        except ValueError as error:
            call.problem = str(error)
        identity = call.id, call.name, call.problem or json.dumps(call.arguments, sort_keys=True)
        if call.id and identity in seen:
            continue  # one call that was sent twice
        seen.add(identity)
        if not call.id or call.id in used_ids or call.id in calls:
            call.id = f"call_{uuid.uuid4().hex[:12]}"
        calls[call.id] = call
    return list(calls.values())


def with_sources(text: str, message: AIMessage) -> str:
    """The text, and after it each cited source that it does not name itself."""
    blocks: list[Any] = message.content_blocks
    notes = (note for block in blocks for note in block.get("annotations") or ())
    sources: dict[str, str] = {}
    for note in notes:
        about = note.get("url_citation") or note.get("value") or note
        url, title = about.get("url"), one_line(about.get("title") or "", 200)
        if (source := url or title) and not re.search(re.escape(source) + _ADDRESS_ENDS, text):
            sources.setdefault(source, f"- {title}: {url}" if url and title else f"- {source}")
    return storable("\n".join([text, "", "Sources:", *sources.values()])) if sources else text
