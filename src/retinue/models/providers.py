"""From a model's name to a LangChain chat model."""

import os
from importlib.util import find_spec
from typing import Any

from langchain_core.language_models import BaseChatModel

from retinue.core.agent import Endpoint
from retinue.core.errors import ConfigError, missing_extra
from retinue.core.importing import collector_paused

DEFAULT_OPENAI_MODEL = "openai:gpt-5-mini"


def default_model() -> str:
    chosen = os.environ.get("RETINUE_MODEL", "").strip()
    return chosen or (DEFAULT_OPENAI_MODEL if os.environ.get("OPENAI_API_KEY") else "local")


def split_name(name: str) -> tuple[str, str]:
    provider, _, model = name.strip().partition(":")
    if provider != "local" and not (provider and model):
        raise ConfigError(
            f'{name!r} is not a model name. Write "provider:NAME", such as '
            f'"{DEFAULT_OPENAI_MODEL}", or "local"'
        )
    return provider, model


def base_url(endpoint: Endpoint) -> str | None:
    return endpoint.base_url or os.environ.get("OPENAI_BASE_URL") or None


def build_model(endpoint: Endpoint) -> BaseChatModel:
    """Blocks, since it imports the provider's package. Retries are Retinue's, so they are off."""
    provider, model = split_name(endpoint.model)
    if provider == "local":
        from retinue.models.local import LocalChat

        return LocalChat(source=model or None)
    key = os.environ.get(endpoint.api_key_env) if endpoint.api_key_env else None
    if endpoint.api_key_env and not key:
        raise ConfigError(f"{endpoint.model} needs a key. Set {endpoint.api_key_env}.")
    if provider == "openai":
        return _openai(model, endpoint, key or os.environ.get("OPENAI_API_KEY"))
    return _other(provider, model, {"base_url": endpoint.base_url, "api_key": key})


def _openai(model: str, endpoint: Endpoint, key: str | None) -> BaseChatModel:
    url = base_url(endpoint)
    if not key and not url:
        raise ConfigError(
            f"openai:{model} needs a key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a server "
            'that takes none, or use the model "local".'
        )
    with collector_paused():
        from retinue.models.openai_client import build_chat

    return build_chat(model, url, key or "none", endpoint.concurrency)


def _other(provider: str, model: str, options: dict[str, str | None]) -> BaseChatModel:
    if not find_spec("langchain"):
        raise missing_extra(f"The provider {provider!r}", "providers")
    from langchain.chat_models import init_chat_model

    given: dict[str, Any] = {key: value for key, value in options.items() if value}
    try:
        built: BaseChatModel = init_chat_model(model, model_provider=provider, **given)
        if "max_retries" in type(built).model_fields:
            built = init_chat_model(model, model_provider=provider, max_retries=0, **given)
    except Exception as error:
        raise ConfigError(f"Cannot set up {provider}:{model}: {error}") from error
    return built


def adopt(model: Any) -> Any:
    """A user's own model, with its retries off where that can be done from outside."""
    if getattr(model, "root_async_client", None) is None or not hasattr(model, "openai_api_base"):
        return model
    from retinue.models.openai_chat import without_retries

    return without_retries(model)
