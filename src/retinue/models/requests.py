"""Turning a prompt into one model's request: its messages, tools and provider's options."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import Runnable

from retinue.models.echo import Prefix, TargetModel, WireFields, for_model
from retinue.models.media import feature_of, with_media
from retinue.models.prompt import Prompt
from retinue.models.structured import SUPPORT, allows_tools

_CACHE = {"type": "ephemeral"}
_TAKE_NO_FILES = ("ollama", "groq", "deepseek")

Feature = Literal["schema", "images", "pdfs"]
"""What a request can do without, if a server refuses it."""


@dataclass
class Request:
    model: Runnable[Any, Any]
    messages: list[BaseMessage]
    options: dict[str, Any]
    exchange: WireFields
    features: list[Feature]
    prefix: Prefix


def build_request(
    model: Any,
    target: TargetModel,
    prompt: Prompt,
    bound: dict[str, Any],
    must_call: bool,
    *,
    without: Container[Feature],
) -> Request:
    """Build a request. `bound` is what a user bound to the model, and `without` what it refused."""
    kind = "responses" if getattr(model, "use_responses_api", False) else target.family
    profile = getattr(model, "profile", None) or {}
    tools, options, asked = list(prompt.tools), {**bound, **prompt.options}, None
    # Providers hold only an object to a schema.
    is_an_object = prompt.result_schema and prompt.result_schema.get("type") == "object"
    if "schema" not in without and prompt.result_schema and is_an_object and kind in SUPPORT:
        beside_tools = allows_tools(kind, target.model, profile)
        if (beside_tools or prompt.mends_result) and (
            asked := SUPPORT[kind].options(prompt.result_schema)
        ):
            # Claude takes both or neither, and other tools would void its thinking and its cache.
            tools = tools if beside_tools or target.is_claude else []
            for key, value in asked.items():  # beside what the user has set under the same key
                own = options.get(key) or getattr(model, key, None)
                own = own or getattr(model, "model_kwargs", {}).get(key)
                options[key] = (
                    own | value if key in ("extra_body", "text", "output_config") and own else value
                )
    media = _media_taken(prompt, kind, profile, without)
    messages = for_model(with_media(prompt, kind, media), tools, target)
    features: list[Feature] = [*media, "schema"] if asked else media
    prefix = Prefix(tools, messages)
    exchange = WireFields([m.additional_kwargs for m in messages if isinstance(m, AIMessage)])
    if target.is_claude:
        messages = _with_cache_marks(messages, kind, options, exchange)
    if target.family == "ollama":
        exchange.body = bytearray()
    if target.family == "deepseek":  # it refuses a call without one, which another model's has not
        exchange.to_send_back = [{"reasoning_content": ""} | kept for kept in exchange.to_send_back]
    if prompt.provider_tools or prompt.tool_choice:
        choice = prompt.tool_choice or ("any" if must_call else None)
        model = model.bind_tools([*tools, *prompt.provider_tools], tool_choice=choice)
    elif tools and kind in ("openai", "responses"):  # they are in its form already
        options |= {"tools": tools, **({"tool_choice": "required"} if must_call else {})}
    elif tools:
        model = model.bind_tools(tools, **({"tool_choice": "any"} if must_call else {}))
    return Request(model, messages, options, exchange, features, prefix)


def _media_taken(
    prompt: Prompt, kind: str, profile: dict[str, Any], without: Container[Feature]
) -> list[Feature]:
    """The kinds of media that the prompt has and the model takes, as far as is known."""
    present = {feature_of(each.media) for media in prompt.media.values() for each in media}
    sees = profile.get("image_inputs", True)
    reads = profile.get("pdf_inputs", sees and kind not in _TAKE_NO_FILES)
    taken: dict[Feature, bool] = {"pdfs": reads, "images": sees}
    return [each for each in taken if taken[each] and each in present and each not in without]


def _with_cache_marks(
    messages: list[BaseMessage], kind: str, options: dict[str, Any], exchange: WireFields
) -> list[BaseMessage]:
    """Claude caches only up to a mark. One ends what sibling tasks share, and one the prompt."""
    if kind in ("anthropic", "bedrock"):
        options.setdefault("cache_control", _CACHE)  # LangChain marks the end
    elif kind == "openai":  # a gateway such as OpenRouter or LiteLLM passes the marks on
        exchange.last_mark = _CACHE
    if kind not in ("anthropic", "openai"):
        return messages
    marked = {"type": "text", "text": str(messages[0].text), "cache_control": _CACHE}
    return [SystemMessage([marked]), *messages[1:]]
