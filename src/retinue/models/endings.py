"""Why a reply ended, in each provider's words."""

import re
from typing import Literal, NamedTuple

from langchain_core.messages import AIMessage

Ending = Literal["whole", "cut_off", "refusal", "broken"]


class EndingRule(NamedTuple):
    ending: Ending
    reasons: str
    source: str


_CHAT = "the OpenAI SDK's ChatCompletion"
_RESPONSES = "the OpenAI SDK's ResponseStatus and IncompleteDetails"
_CLAUDE = "the Anthropic SDK's Message.stop_reason"
_GEMINI = "google-genai's FinishReason and BlockedReason"
_BEDROCK = "botocore's model of Converse, StopReason"
_LANGCHAIN = "LangChain's normalized_finish_reason, for any other provider"

# The first row that has one of a reply's reasons decides. A reason in no row is a whole reply.
ENDINGS = [
    EndingRule("refusal", "content_filter", f"{_CHAT}; {_RESPONSES}; {_LANGCHAIN}"),
    EndingRule("refusal", "refusal", f"{_CLAUDE}; {_LANGCHAIN}"),
    EndingRule("refusal", "safety recitation language blocklist prohibited_content spii", _GEMINI),
    EndingRule("refusal", "image_safety image_prohibited_content image_recitation", _GEMINI),
    EndingRule("refusal", "escalation pup_limited_disabled model_armor jailbreak", _GEMINI),
    EndingRule("refusal", "guardrail_intervened content_filtered", _BEDROCK),
    EndingRule("broken", "failed cancelled queued in_progress", _RESPONSES),
    EndingRule("broken", "schema_enforcement_failed", _CLAUDE),
    EndingRule(
        "broken", "malformed_function_call malformed_response unexpected_tool_call", _GEMINI
    ),
    EndingRule("broken", "missing_thought_signature other image_other no_image", _GEMINI),
    EndingRule("broken", "malformed_model_output malformed_tool_use", _BEDROCK),
    EndingRule(
        "broken", "insufficient_system_resource aborted", "public reports of DeepSeek's replies"
    ),
    EndingRule("broken", "abort", "public reports of vLLM's replies"),
    EndingRule("broken", "error", f"public reports of OpenRouter's replies; {_LANGCHAIN}"),
    EndingRule("cut_off", "length", f"{_CHAT}, and Groq's; Ollama's done_reason; {_LANGCHAIN}"),
    EndingRule("cut_off", "model_length", "public reports of Mistral's replies"),
    EndingRule("cut_off", "incomplete", _RESPONSES),
    EndingRule("cut_off", "max_tokens", f"{_CLAUDE}; {_GEMINI}; {_BEDROCK}"),
    EndingRule("cut_off", "model_context_window_exceeded", f"{_CLAUDE}; {_BEDROCK}"),
    EndingRule("cut_off", "pause_turn", _CLAUDE),
    EndingRule("cut_off", "continuation too_many_tool_calls", _GEMINI),
    EndingRule("cut_off", "context_exceeded", _LANGCHAIN),
]

ALWAYS_SAY_WHY = ("anthropic", "bedrock", "google", "groq", "ollama")
"""The providers whose reply was cut on its way if it has no reason. `ChatOpenAI` checks itself."""

_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_REPEATED = re.compile(r"\A(.{1,40}?)\1+\Z")  # LangChain joins what several chunks each say
_ROWS = [(row.ending, set(row.reasons.split())) for row in ENDINGS]


def ending_of(message: AIMessage) -> tuple[Ending, str]:
    """How the reply ended, and the provider's word for that if it is not whole."""
    if blocked := _block_reason(message):  # whatever the reason, it was the prompt that was refused
        return "refusal", blocked
    reasons = reasons_of(message)
    found = ((ending, reason) for ending, row in _ROWS for reason in reasons if reason in row)
    return next(found, ("whole", ""))


def reasons_of(message: AIMessage) -> list[str]:
    about = message.response_metadata
    given = [_block_reason(message), (about.get("incomplete_details") or {}).get("reason")]
    given += map(about.get, _KEYS)
    reasons = [_REPEATED.sub(r"\1", each).lower() for each in given if isinstance(each, str)]
    # LangChain's "other" is any reason that it does not know, where Gemini's is a failure.
    common = _REPEATED.sub(r"\1", about.get("normalized_finish_reason") or "")
    return [reason for reason in (*reasons, "" if common == "other" else common) if reason]


def _block_reason(message: AIMessage) -> str:
    reason = (message.response_metadata.get("prompt_feedback") or {}).get("block_reason")
    name = str(getattr(reason, "name", reason) or "").lower()
    return "" if name.endswith("unspecified") else name
