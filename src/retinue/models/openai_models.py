"""Setting up `ChatOpenAI`, whether Retinue builds it or a user does."""

import os
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

from retinue.core.agent import Endpoint

# From OpenAI's pages on these models, and langchain-openai's own list of them.
_NEED_RESPONSES = re.compile(r"(^|/)(gpt-(5\.[6-9]|5\.\d\d|[6-9])|gpt-5(\.\d+)?-pro)|codex")
_ONLY_ON_RESPONSES = ("reasoning", "include", "truncation", "context_management")
_ENCRYPTED_REASONING = "reasoning.encrypted_content"


def base_url(endpoint: Endpoint) -> str | None:
    variables = (os.environ.get(name) for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"))
    return next(filter(None, [endpoint.base_url, *variables]), None)


def uses_responses(api: str | None, model: str, url: str | None) -> bool:
    at_openai = url is None or f".{urlsplit(url).hostname}".endswith(".api.openai.com")
    return api == "responses" if api else at_openai or bool(_NEED_RESPONSES.search(model))


def build_chat(endpoint: Endpoint, model: str, key: str) -> Any:
    """Build a `ChatOpenAI` for the endpoint. Blocks, since it imports langchain-openai."""
    from langchain_openai import ChatOpenAI

    from retinue.models.transport import http_client

    url, settings = base_url(endpoint), {**endpoint.settings}
    proxy = settings.pop("openai_proxy", None) or os.environ.get("OPENAI_PROXY")
    defaults: dict[str, Any] = {
        "client": "none",  # else it builds a blocking client too, which nothing calls
        "http_socket_options": (),
    }
    if "http_async_client" not in settings:
        # The default client is shared by the process, and breaks once its first loop closes.
        defaults["http_async_client"] = http_client(endpoint.concurrency, proxy)
    return ChatOpenAI(
        model=model,
        base_url=url,
        api_key=key,
        max_retries=0,
        openai_proxy=None,
        use_responses_api=uses_responses(endpoint.api, model, url),
        **defaults | settings,
    )


def prepared(model: Any, bound: Collection[str]) -> Any:
    """A copy of a `ChatOpenAI`, or of a class built on it, as Retinue calls it."""
    from retinue.models.chat_completions import ApiResource, RawCompletions
    from retinue.models.responses import ResponsesClient

    client = model.root_async_client.with_options(max_retries=0)  # retrying is Retinue's
    changes: dict[str, Any] = {
        "root_async_client": ResponsesClient(client),
        "async_client": ApiResource(RawCompletions(client)),
        "require_finish_signal": model.require_finish_signal is not False,
    }
    if model.stream_usage is None:  # ChatOpenAI asks for it only at OpenAI's own address
        changes["stream_usage"] = True
    if model.use_responses_api is None and _implies_responses(model, bound):
        changes["use_responses_api"] = True
    if changes.get("use_responses_api", model.use_responses_api) and model.output_version == "v0":
        changes["output_version"] = "responses/v1"  # the older form cannot mark commentary
    is_stateless = not (model.store or model.use_previous_response_id)
    if changes.get("use_responses_api", model.use_responses_api) and is_stateless:
        changes["store"] = False
        if (model.profile or {}).get("reasoning_output", True):  # the others refuse the field
            changes["include"] = [*dict.fromkeys([*(model.include or ()), _ENCRYPTED_REASONING])]
    return model.model_copy(update=changes)


def _implies_responses(model: Any, bound: Collection[str]) -> bool:
    """Return whether `ChatOpenAI` would choose the Responses API, which changes what we send."""
    return bool(
        _NEED_RESPONSES.search(model.model_name or "")
        or model.use_previous_response_id
        or model.output_version == "responses/v1"
        or any(name in bound or getattr(model, name) is not None for name in _ONLY_ON_RESPONSES)
    )
