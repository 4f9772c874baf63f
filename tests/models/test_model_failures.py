"""Which of each provider's errors are retried and when, and what the others are called."""

import threading
from dataclasses import replace

import aiohttp
import pytest
from botocore.exceptions import ReadTimeoutError
from desk import wired
from provider import HANG_UP, Refusal
from vendors import OPENAI, VENDORS, whole_and_streamed

from retinue import Endpoint
from retinue.models.connection import Connection
from retinue.models.failures import diagnose

RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "30s"}
DAILY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}
SPEND_CAP = {"details": {"error_code": "enforced_spend_limit_reached"}}


def in_a_stream(status, code, message="Not now."):
    return Refusal(status, message, code, inside_a_200=True)


@whole_and_streamed
@pytest.mark.parametrize("vendor", VENDORS)
def test_a_rate_limit_is_retried_by_retinue_alone(ask, provider, vendor, tokens):
    code = {
        "anthropic": "rate_limit_error",
        "bedrock": "ThrottlingException",
        "gemini": "RESOURCE_EXHAUSTED",
    }.get(vendor, "rate_limit_exceeded")
    seen = ask(vendor, Refusal(429, "Past the token limit.", code), "Ok.", tokens=tokens)
    [failed] = seen.all("model_failed")
    assert (seen.run.answer, len(provider.requests), failed.overflow) == ("Ok.", 2, False)


@pytest.mark.parametrize(
    ("vendor", "trouble", "tokens"),
    [
        ("anthropic", in_a_stream(529, "overloaded_error"), True),
        ("anthropic", Refusal(529, "Overloaded", "overloaded_error"), False),
        ("bedrock", in_a_stream(429, "ThrottlingException"), True),
        ("bedrock", in_a_stream(424, "ModelStreamErrorException"), True),
        ("gemini", in_a_stream(503, "UNAVAILABLE"), True),
        ("groq", Refusal(400, "It wrote: the prompt is too long", "tool_use_failed"), False),
        ("groq", in_a_stream(400, "tool_use_failed"), True),
        ("ollama", in_a_stream(500, None), True),
        ("responses", in_a_stream(500, "server_error"), False),
        ("responses", in_a_stream(500, "server_error"), True),
        *((vendor, HANG_UP, False) for vendor in VENDORS),
    ],
)
def test_passing_trouble_is_retried(ask, vendor, trouble, tokens):
    seen = ask(vendor, trouble, "Ok.", tokens=tokens)
    assert (seen.run.answer, len(seen.all("model_failed"))) == ("Ok.", 1), seen.run.reason


@whole_and_streamed
@pytest.mark.parametrize(
    ("vendor", "trouble"),
    [
        ("anthropic", Refusal(429, code="rate_limit_error", headers={"retry-after": "30"})),
        ("bedrock", Refusal(429, code="ThrottlingException", headers={"Retry-After": "30"})),
        ("gemini", Refusal(429, code="RESOURCE_EXHAUSTED", details={"details": [RETRY_INFO]})),
        ("groq", Refusal(429, "Please try again in 0m30.1s.")),
        ("responses", in_a_stream(429, "rate_limit_exceeded", "Please try again in 30000ms.")),
    ],
)
def test_the_wait_is_the_one_asked_for(provider, endpoint, vendor, trouble, tokens):
    provider.script = {"billing": [trouble]}
    events = wired(model=endpoint(vendor)).stream("invoice", tokens=tokens)
    assert 30 < next(event for event in events if event.type == "model_failed").retry_in < 31


SPENT = [
    *(
        ("responses", Refusal(429, "Over the cap.", code))
        for code in (
            "credit_balance_exhausted",
            "organization_spend_limit_exceeded",
            "project_spend_limit_exceeded",
            "organization_usage_limit_exceeded",
        )
    ),
    ("responses", in_a_stream(429, "insufficient_quota", "Over the cap.")),
    ("anthropic", Refusal(429, "Over the cap.", "rate_limit_error", details=SPEND_CAP)),
    ("anthropic", Refusal(400, "You have reached your specified API usage limits.")),
    ("gemini", Refusal(429, "Over the cap.", details={"details": [DAILY, RETRY_INFO]})),
    ("deepseek", Refusal(402, "Insufficient Balance")),
]
DENIED = [
    ("responses", Refusal(403, "Country not supported", "unsupported_country_region_territory")),
    ("chat", Refusal(403, "Project p does not have access to model m", "model_not_found")),
    ("anthropic", Refusal(403, "Your API key does not have permission", "permission_error")),
    ("bedrock", Refusal(403, "You don't have access to the model.", "AccessDeniedException")),
]
UNKNOWN = [
    ("responses", Refusal(404, "The model `m` has been deprecated.", "model_not_found")),
    ("anthropic", Refusal(404, "model: m", "not_found_error")),
    ("gemini", Refusal(404, "models/m is not found for API version v1beta", "NOT_FOUND")),
    ("ollama", Refusal(404, "model 'm' not found")),
    ("bedrock", Refusal(400, "The provided model identifier is invalid.")),
    ("groq", Refusal(400, "The model `m` has been decommissioned.", "model_decommissioned")),
    ("deepseek", Refusal(400, "Model Not Exist")),
    ("chat", Refusal(400, "Invalid model name passed in model=m.")),
    ("chat", Refusal(400, "m is not a valid model ID")),
]


@pytest.mark.parametrize(
    ("vendor", "refusal", "advice"),
    [
        *((*case, "is used up") for case in SPENT),
        *((*case, "may use this model, from this region") for case in DENIED),
        *((*case, "Name another as the team's or the agent's model") for case in UNKNOWN),
        ("responses", Refusal(404, "Not Found"), "api: chat"),
        ("chat", Refusal(400, "To use function tools, use /v1/responses."), "api: responses"),
        ("chat", Refusal(400, "Tools are not supported in /v1/chat/completions"), "api: responses"),
        ("responses", in_a_stream(400, "invalid_prompt"), "the model refused"),
        ("anthropic", in_a_stream(400, "invalid_request_error"), "failed"),
        ("bedrock", in_a_stream(400, "ValidationException"), "failed"),
    ],
)
def test_what_no_retry_mends_fails_at_once_with_its_cause(ask, provider, vendor, refusal, advice):
    run = ask(vendor, refusal, tokens=refusal.inside_a_200).run
    assert (run.status, len(provider.requests)) == ("failed", 1)
    assert refusal.message.rstrip(".") in run.reason and advice in run.reason
    assert "refused the key" not in run.reason


@pytest.mark.parametrize("vendor", ["anthropic", "gemini", "ollama", "groq"])
def test_a_bad_key_names_its_variable(ask, monkeypatch, vendor):
    monkeypatch.setenv("TEST_KEY", "wrong-0123456789")
    assert "refused the key (401). Check TEST_KEY" in ask(vendor).run.reason


@pytest.mark.parametrize("vendor", [*OPENAI, "anthropic"])
def test_a_model_may_be_silent_for_longer_than_langchain_allows(ask, monkeypatch, vendor):
    for package in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"LANGCHAIN_{package}_STREAM_CHUNK_TIMEOUT_S", "0.001")

    def slow(_):
        threading.Event().wait(0.05)
        return "Ok."

    assert ask(vendor, slow, tokens=True, retry_policy="none").run.answer == "Ok."


async def test_bedrock_waits_for_longer_than_a_minute_unless_told(endpoint):
    usual, hasty = endpoint("bedrock"), replace(endpoint("bedrock"), settings={"timeout": 5})
    models = [await Connection(each).client() for each in (usual, hasty)]
    assert [model.client.meta.config.read_timeout for model in models] == [3600, 5]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "error",
    [
        ReadTimeoutError(endpoint_url="http://127.0.0.1"),
        aiohttp.ClientResponseError(aiohttp.RequestInfo("", "POST", {}, ""), (), status=400),
        aiohttp.ServerDisconnectedError(),
    ],
)
def test_a_connection_that_fails_is_passing_trouble(error):
    assert diagnose(error, Connection(Endpoint("openai:any"))).passing


@pytest.mark.parametrize("status", [400, 403, 404])
@pytest.mark.parametrize(
    "body",
    [{"error": "No way"}, {"detail": "No way"}, [{"error": {"message": "No way"}}], "No way"],
)
def test_an_errors_words_are_shown_whatever_the_shape_of_its_body(ask, monkeypatch, status, body):
    monkeypatch.setattr("wires.chat.error", lambda _: body)
    assert "No way" in ask("chat", Refusal(status)).run.reason
