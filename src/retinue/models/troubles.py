"""What each provider's errors mean: which are worth a retry, and the cause of the others."""

import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from retinue.models.complaints import Complaint

Trouble = Literal[
    "passing", "too_long", "refused", "spent", "key", "forbidden", "model", "api", "path", "invalid"
]


@dataclass(frozen=True)
class TroubleRule:
    """A rule that fits an error which has one of its statuses, one of its codes and its words."""

    trouble: Trouble
    source: str
    statuses: Container[int | None] = ()
    codes: str = ""
    words: str = ""

    def fits(self, complaint: Complaint) -> bool:
        return (
            (not self.statuses or complaint.status in self.statuses)
            and (not self.codes or not complaint.codes.isdisjoint(self.codes.lower().split()))
            and (not self.words or bool(re.search(self.words, complaint.text, re.IGNORECASE)))
        )


_OPENAI = "OpenAI's guide to error codes"
_OPENAI_LIMITS = "OpenAI's help page on usage and spend limits"
_RESPONSES = "the OpenAI SDK's ResponseError"
_CLAUDE = "Anthropic's page on API errors"
_CLAUDE_TYPES = "the Anthropic SDK's ErrorType"
_BEDROCK = "botocore's model of Converse"
_LANGCHAIN = "langchain-core's exceptions"
_NO_RATE_LIMIT = {None, *range(400, 600)} - {429}  # which may speak of tokens and limits too


def _reports(whose: str) -> str:
    return f"public reports of errors from {whose}"


# The first row that fits decides. With none, the call is not tried again.
TROUBLES = [
    # The model wrote a call badly. First, since the error quotes whatever it wrote.
    TroubleRule("passing", _reports("Groq"), codes="tool_use_failed"),
    TroubleRule("too_long", _LANGCHAIN, _NO_RATE_LIMIT, codes="ContextOverflowError"),
    TroubleRule("too_long", _CLAUDE, [413]),
    TroubleRule("too_long", "langchain-openai's source", codes="context_length_exceeded"),
    TroubleRule(
        "too_long",
        _reports("vLLM, llama.cpp, Gemini, OpenAI, Claude and LiteLLM"),
        _NO_RATE_LIMIT,
        words="maximum context length|context_length_exceeded|exceeds the (available )?context"
        "|exceeds the maximum number of tokens|tokens exceed the configured limit"
        "|prompt is too long|ContextWindowExceededError",
    ),
    TroubleRule("refused", _LANGCHAIN, codes="ModelRefusalError"),
    TroubleRule(
        "refused", _RESPONSES, codes="invalid_prompt bio_policy misalignment_policy_violation"
    ),
    TroubleRule("refused", _reports("Azure"), codes="content_filter"),
    TroubleRule("refused", _reports("OpenRouter"), [403], words="flagged"),
    TroubleRule(
        "spent",
        _OPENAI_LIMITS,
        codes="insufficient_quota credit_balance_exhausted organization_usage_limit_exceeded "
        "organization_spend_limit_exceeded project_spend_limit_exceeded "
        "api_key_spend_limit_exceeded",
    ),
    TroubleRule("spent", _CLAUDE, codes="enforced_spend_limit_reached billing_error"),
    TroubleRule("spent", _CLAUDE, [402]),
    TroubleRule("spent", _reports("Claude"), [400], words="credit balance|reached your specified"),
    TroubleRule("spent", _reports("Gemini"), [429], words=r"quotaId\W+\w*PerDay"),
    TroubleRule("key", f"{_OPENAI}; {_CLAUDE}", [401]),
    TroubleRule("key", _reports("Gemini"), [400], words="API key"),
    TroubleRule("key", "botocore's exceptions", codes="NoCredentialsError"),
    TroubleRule("forbidden", f"{_OPENAI}; {_CLAUDE}; {_BEDROCK}", [403]),
    TroubleRule("forbidden", _RESPONSES, codes="data_residency_mismatch"),
    TroubleRule(
        "api",
        _reports("OpenAI"),
        [400, 404],
        words=r"(use|only supported in) /?v1/responses|not supported.* in /?v1/chat/completions",
    ),
    TroubleRule("model", _reports("OpenAI and Groq"), codes="model_not_found model_decommissioned"),
    TroubleRule(
        "model",
        _reports("Bedrock, DeepSeek, LiteLLM and OpenRouter"),
        [400],
        words="model (identifier is invalid|not exist)|invalid model name|not a valid model ID",
    ),
    TroubleRule("model", f"{_CLAUDE}; {_BEDROCK}", [404], words=r"\bmodels?\b|deployment"),
    TroubleRule("path", "HTTP", [404, 405]),
    TroubleRule("passing", f"{_OPENAI}; {_CLAUDE}; {_BEDROCK}", {408, 409, 429, *range(500, 600)}),
    # Inside a stream an error has no status, so its name must do.
    TroubleRule("passing", _RESPONSES, [None], codes="server_error rate_limit_exceeded"),
    TroubleRule(
        "passing",
        _CLAUDE_TYPES,
        [None],
        codes="overloaded_error api_error rate_limit_error timeout_error",
    ),
    TroubleRule(
        "passing",
        _BEDROCK,
        codes="ThrottlingException ServiceUnavailableException InternalServerException "
        "ModelStreamErrorException ModelTimeoutException ServiceQuotaExceededException",
    ),
    TroubleRule("invalid", _CLAUDE_TYPES, codes="invalid_request_error"),
    TroubleRule("invalid", _BEDROCK, codes="ValidationException"),
    TroubleRule("invalid", _LANGCHAIN, codes="ModelInvalidRequestError"),
    TroubleRule("invalid", "HTTP", range(400, 500)),
    # What is left had no status. It goes by its class, since each SDK has its own HTTP library.
    TroubleRule("passing", "Python; httpx", codes="ConnectionError TimeoutError TransportError"),
    TroubleRule("passing", "a reply that was cut on its way", codes="JSONDecodeError"),
    TroubleRule(
        "passing", "the SDKs, for any other error in a stream", codes="APIError ResponseError"
    ),
    TroubleRule(
        "passing",
        "aiohttp's exceptions",
        codes="ClientResponseError ClientConnectionError ClientPayloadError",
    ),
    TroubleRule(
        "passing",
        "botocore's and urllib3's exceptions",
        codes="HTTPClientError IncompleteReadError ProtocolError",
    ),
]


def trouble_of(complaint: Complaint) -> Trouble | None:
    return next((row.trouble for row in TROUBLES if row.fits(complaint)), None)
