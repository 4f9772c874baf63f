"""What each provider's errors mean: which are worth a retry, and the cause of the others."""

import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from retinue.models.provider_errors import ProviderError

ErrorKind = Literal[
    "passing", "too_long", "refused", "spent", "key", "forbidden", "model", "api", "path", "invalid"
]


@dataclass(frozen=True)
class ErrorRule:
    """A rule that fits an error which has one of its statuses, one of its codes and its words."""

    kind: ErrorKind
    source: str
    statuses: Container[int | None] = ()
    codes: str = ""
    words: str = ""

    def fits(self, reported: ProviderError) -> bool:
        return (
            (not self.statuses or reported.status in self.statuses)
            and (not self.codes or not reported.codes.isdisjoint(self.codes.lower().split()))
            and (not self.words or bool(re.search(self.words, reported.text, re.IGNORECASE)))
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
ERROR_RULES = [
    # The model wrote a call badly. First, since the error quotes whatever it wrote.
    ErrorRule("passing", _reports("Groq"), codes="tool_use_failed"),
    ErrorRule("too_long", _LANGCHAIN, _NO_RATE_LIMIT, codes="ContextOverflowError"),
    ErrorRule("too_long", _CLAUDE, [413]),
    ErrorRule("too_long", "langchain-openai's source", codes="context_length_exceeded"),
    ErrorRule(
        "too_long",
        _reports("vLLM, llama.cpp, Gemini, OpenAI, Claude and LiteLLM"),
        _NO_RATE_LIMIT,
        words="maximum context length|context_length_exceeded|exceeds the (available )?context"
        "|exceeds the maximum number of tokens|tokens exceed the configured limit"
        "|prompt is too long|ContextWindowExceededError",
    ),
    ErrorRule("refused", _LANGCHAIN, codes="ModelRefusalError"),
    ErrorRule(
        "refused", _RESPONSES, codes="invalid_prompt bio_policy misalignment_policy_violation"
    ),
    ErrorRule("refused", _reports("Azure"), codes="content_filter"),
    ErrorRule("refused", _reports("OpenRouter"), [403], words="flagged"),
    ErrorRule(
        "spent",
        _OPENAI_LIMITS,
        codes="insufficient_quota credit_balance_exhausted organization_usage_limit_exceeded "
        "organization_spend_limit_exceeded project_spend_limit_exceeded "
        "api_key_spend_limit_exceeded",
    ),
    ErrorRule("spent", _CLAUDE, codes="enforced_spend_limit_reached billing_error"),
    ErrorRule("spent", _CLAUDE, [402]),
    ErrorRule("spent", _reports("Claude"), [400], words="credit balance|reached your specified"),
    ErrorRule("spent", _reports("Gemini"), [429], words=r"quotaId\W+\w*PerDay"),
    ErrorRule("key", f"{_OPENAI}; {_CLAUDE}", [401]),
    ErrorRule("key", _reports("Gemini"), [400], words="API key"),
    ErrorRule("key", "botocore's exceptions", codes="NoCredentialsError"),
    ErrorRule("forbidden", f"{_OPENAI}; {_CLAUDE}; {_BEDROCK}", [403]),
    ErrorRule("forbidden", _RESPONSES, codes="data_residency_mismatch"),
    ErrorRule(
        "api",
        _reports("OpenAI"),
        [400, 404],
        words=r"(use|only supported in) /?v1/responses|not supported.* in /?v1/chat/completions",
    ),
    ErrorRule("model", _reports("OpenAI and Groq"), codes="model_not_found model_decommissioned"),
    ErrorRule(
        "model",
        _reports("Bedrock, DeepSeek, LiteLLM and OpenRouter"),
        [400],
        words="model (identifier is invalid|not exist)|invalid model name|not a valid model ID",
    ),
    ErrorRule("model", f"{_CLAUDE}; {_BEDROCK}", [404], words=r"\bmodels?\b|deployment"),
    ErrorRule("path", "HTTP", [404, 405]),
    ErrorRule("passing", f"{_OPENAI}; {_CLAUDE}; {_BEDROCK}", {408, 409, 429, *range(500, 600)}),
    # Inside a stream an error has no status, so its name must do.
    ErrorRule("passing", _RESPONSES, [None], codes="server_error rate_limit_exceeded"),
    ErrorRule(
        "passing",
        _CLAUDE_TYPES,
        [None],
        codes="overloaded_error api_error rate_limit_error timeout_error",
    ),
    ErrorRule(
        "passing",
        _BEDROCK,
        codes="ThrottlingException ServiceUnavailableException InternalServerException "
        "ModelStreamErrorException ModelTimeoutException ServiceQuotaExceededException",
    ),
    ErrorRule("invalid", _CLAUDE_TYPES, codes="invalid_request_error"),
    ErrorRule("invalid", _BEDROCK, codes="ValidationException"),
    ErrorRule("invalid", _LANGCHAIN, codes="ModelInvalidRequestError"),
    ErrorRule("invalid", "HTTP", range(400, 500)),
    # What is left had no status. It goes by its class, since each SDK has its own HTTP library.
    ErrorRule("passing", "Python; httpx", codes="ConnectionError TimeoutError TransportError"),
    ErrorRule("passing", "a reply that was cut on its way", codes="JSONDecodeError"),
    ErrorRule(
        "passing", "the SDKs, for any other error in a stream", codes="APIError ResponseError"
    ),
    ErrorRule(
        "passing",
        "aiohttp's exceptions",
        codes="ClientResponseError ClientConnectionError ClientPayloadError",
    ),
    ErrorRule(
        "passing",
        "botocore's and urllib3's exceptions",
        codes="HTTPClientError IncompleteReadError ProtocolError",
    ),
]


def kind_of(reported: ProviderError) -> ErrorKind | None:
    return next((row.kind for row in ERROR_RULES if row.fits(reported)), None)
