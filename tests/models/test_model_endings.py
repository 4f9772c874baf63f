"""A reply that a provider cut off, refused or broke off is never the answer."""

from typing import get_args

import pytest
from anthropic.types import StopReason
from botocore.loaders import Loader
from google.genai.types import FinishReason
from langchain_core.messages import AIMessage
from openai.types.responses import ResponseStatus
from provider import Raw, raw_call
from vendors import VENDORS, whole_and_streamed

from retinue.models.endings import ending_of

HALF = {"content": "The total is 1"}


@whole_and_streamed
@pytest.mark.parametrize(
    ("vendor", "reason"),
    [
        ("anthropic", "model_context_window_exceeded"),
        ("anthropic", "pause_turn"),
        ("bedrock", "model_context_window_exceeded"),
        ("gemini", "CONTINUATION"),
        ("responses", "reasoning_deadline_exceeded"),
    ],
)
def test_after_a_cut_off_reply_the_model_is_asked_again(ask, provider, vendor, reason, tokens):
    seen = ask(vendor, Raw(HALF, reason), "The total is 120.", tokens=tokens)
    assert seen.run.answer == "The total is 120." and "cut off" in provider.requests[1].last


@whole_and_streamed
@pytest.mark.parametrize(
    ("vendor", "turn"),
    [
        ("anthropic", Raw(HALF, "refusal")),
        ("bedrock", Raw(HALF, "guardrail_intervened")),
        ("gemini", Raw(HALF, "SAFETY")),
        ("gemini", Raw(HALF, "RECITATION")),
        ("gemini", Raw({"blockReason": "OTHER"})),
        ("responses", Raw(HALF, "content_filter")),
        ("responses", Raw({"refusal": "I cannot help."})),
    ],
)
def test_a_refusal_fails_the_task_at_once(ask, vendor, turn, tokens):
    run = ask(vendor, turn, tokens=tokens).run
    assert (run.status, run.answer) == ("failed", None) and "the model refused" in run.reason


@whole_and_streamed
@pytest.mark.parametrize(
    ("vendor", "reason"),
    [
        ("anthropic", "schema_enforcement_failed"),
        ("bedrock", "malformed_tool_use"),
        ("deepseek", "insufficient_system_resource"),
        ("gemini", "MALFORMED_FUNCTION_CALL"),
        ("responses", "failed"),
    ],
)
def test_a_broken_reply_is_tried_again_and_its_calls_never_run(ask, vendor, reason, tokens):
    broken = Raw({**HALF, "tool_calls": [raw_call("refund", '{"order": 7}')]}, reason)
    seen = ask(vendor, broken, "Ok.", tokens=tokens)
    assert (seen.run.answer, seen.results, len(seen.all("model_failed"))) == ("Ok.", [], 1)


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_stream_that_just_stops_is_tried_again(ask, vendor):
    assert ask(vendor, Raw(HALF, None), "Ok.", tokens=True).run.answer == "Ok."


def test_a_server_that_never_gives_a_reason_can_be_allowed(ask, endpoint):
    for vendor in ("chat", "ollama"):
        model = endpoint(vendor, settings={"require_finish_signal": False})
        assert ask(model, Raw({"content": "Ok."}, None), tokens=True).run.answer == "Ok."


@pytest.mark.parametrize(
    ("about", "ending"),
    [
        ({"finish_reason": "lengthlength"}, "cut_off"),
        ({"finish_reason": "eos", "normalized_finish_reason": "other"}, "whole"),
        ({"finish_reason": "OTHER", "normalized_finish_reason": "other"}, "broken"),
        ({"finish_reason": "limit", "normalized_finish_reason": "length"}, "cut_off"),
        ({"status": 200, "prompt_feedback": {"block_reason": 0}}, "whole"),
        ({}, "whole"),
    ],
)
def test_a_reason_is_read_from_any_class(about, ending):
    assert ending_of(AIMessage("", response_metadata=about))[0] == ending


def test_no_reason_in_an_installed_sdk_is_taken_for_a_whole_reply_by_oversight():
    converse = Loader().load_service_model("bedrock-runtime", "service-2")["shapes"]["StopReason"]
    reasons = [*get_args(StopReason), *get_args(ResponseStatus), *converse["enum"]]
    reasons += [reason.name for reason in FinishReason]
    messages = {r: AIMessage("", response_metadata={"finish_reason": r}) for r in reasons}
    whole = {reason for reason, message in messages.items() if ending_of(message)[0] == "whole"}
    assert whole == {
        *("end_turn", "stop_sequence", "tool_use", "completed"),
        *("STOP", "FINISH_REASON_UNSPECIFIED"),
    }


def test_a_broken_reply_that_was_billed_counts_in_the_usage(ask, endpoint):
    model = endpoint("gemini", price=(1, 1))
    seen = ask(model, Raw(HALF, "MALFORMED_FUNCTION_CALL"), "Ok.")
    [failed], [replied], usage = seen.all("model_failed"), seen.all("model_replied"), seen.run.usage
    assert usage.input_tokens == 2 * replied.input_tokens == 2 * failed.billed.input_tokens
    assert usage.cost == pytest.approx((usage.input_tokens + usage.output_tokens) / 1e6)
