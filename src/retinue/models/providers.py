"""Building a LangChain chat model from a model's name."""

import os
from collections.abc import Collection
from importlib.util import find_spec
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks
from pydantic import SecretStr

from retinue.core.agent import Endpoint
from retinue.core.collector import collector_paused
from retinue.core.errors import ConfigError, missing_extra
from retinue.models.hooks import http_clients, watch_clients, withhold_credentials
from retinue.models.openai_models import base_url, build_chat, prepared
from retinue.models.settings import check_settings

DEFAULT_OPENAI_MODEL = "openai:gpt-6.1-terra"
_NO_KEY = "none"
_FAMILIES = {
    # By class, since one package may hold several, as langchain-aws does.
    "BaseChatOpenAI": "openai",
    "ChatAnthropic": "anthropic",
    "ChatBedrockConverse": "bedrock",
    "ChatDeepSeek": "deepseek",
    "ChatGoogleGenerativeAI": "google",
    "ChatGroq": "groq",
    "ChatOllama": "ollama",
}
_DEFAULTS = {"max_retries": 0, "stream_usage": True}  # for each class that has the setting
_BEDROCK_SECONDS = 3600  # botocore waits 60, and its thread outlives a cancelled call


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


def build_model(endpoint: Endpoint) -> BaseChatModel:
    """Build the endpoint's model, with its own retries off. Blocks, since it imports a package."""
    provider, model = split_name(endpoint.model)
    if provider == "local":
        from retinue.models.local import LocalChat

        return LocalChat(source=model or None, **endpoint.settings)
    key = os.environ.get(endpoint.api_key_env) if endpoint.api_key_env else None
    if endpoint.api_key_env and not key:
        raise ConfigError(f"{endpoint.model} needs a key. Set {endpoint.api_key_env}.")
    if endpoint.base_url:  # given none, a provider's class takes a key from the environment
        key = key or _NO_KEY
    if provider == "openai":
        built = _openai(model, endpoint, key or os.environ.get("OPENAI_API_KEY"))
    else:
        built = _other(provider, model, endpoint, key)
    built = cast(BaseChatModel, adopt(built))
    if endpoint.base_url and key:
        if key == _NO_KEY and not http_clients(built):
            raise ConfigError(
                f"{endpoint.model} might send credentials from the environment to its base_url. "
                "Name its key in api_key_env, or pass a model object of your own."
            )
        withhold_credentials(built, key, endpoint.settings)
    return built


def _openai(model: str, endpoint: Endpoint, key: str | None) -> BaseChatModel:
    url = base_url(endpoint)
    if not key and not url:
        raise ConfigError(
            f"openai:{model} needs a key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a server "
            'that takes none, or use the model "local".'
        )
    with collector_paused():
        built: BaseChatModel = build_chat(endpoint, model, key or _NO_KEY)
    return built


def _other(provider: str, model: str, endpoint: Endpoint, key: str | None) -> BaseChatModel:
    if not find_spec("langchain"):
        raise missing_extra(f"The provider {provider!r}", "providers")
    from langchain.chat_models import init_chat_model

    url, given = endpoint.base_url, {**endpoint.settings}
    given |= {name: value for name, value in {"base_url": url, "api_key": key}.items() if value}
    if endpoint.api:
        given["use_responses_api"] = endpoint.api == "responses"
    if provider == "ollama" and given.pop("api_key", _NO_KEY) != _NO_KEY:  # it has no such setting
        client = given.get("client_kwargs") or {}
        headers = {**client.get("headers", {}), "authorization": f"Bearer {key}"}
        given["client_kwargs"] = {**client, "headers": headers}
    # LangChain's "bedrock" is the older InvokeModel, which has another format for each model.
    builder = "bedrock_converse" if provider == "bedrock" else provider
    if builder == "bedrock_converse":  # its timeout overrides that of a botocore config
        seconds = getattr(given.get("config"), "read_timeout", _BEDROCK_SECONDS)
        given = {"timeout": seconds, "max_retries": 0} | given
    try:
        built: BaseChatModel = init_chat_model(model, model_provider=builder, **given)
        check_settings(endpoint, type(built))  # a class that was not known when the team was built
        if url and "base_url" in (getattr(built, "model_kwargs", None) or ()):
            raise ValueError("its class takes no base_url. Pass a model object of your own")
        fields = type(built).model_fields
        changes: dict[str, Any] = {
            name: value
            for name, value in _DEFAULTS.items()
            if name in fields and name not in given and getattr(built, name) != value
        }
        for name, value in built if url else ():
            # A second credential, such as Azure's token, would be preferred to the key.
            if isinstance(value, SecretStr) and value.get_secret_value() not in ("", key):
                changes[fields[name].alias or name] = None
        if changes:
            built = init_chat_model(model, model_provider=builder, **given | changes)
    except Exception as error:
        raise ConfigError(f"Cannot set up {provider}:{model}: {error}") from error
    return built


def adopt(model: Any, bound: Collection[str] = ()) -> Any:
    """A model as Retinue calls it: with its replies bounded, as much time to think as its task
    has and, where that can be done from outside, its own retries off.

    `bound` names the options that its user has bound to it.
    """
    if isinstance(model, RunnableBinding):
        return model.model_copy(update={"bound": adopt(model.bound, [*bound, *model.kwargs])})
    if isinstance(model, RunnableWithFallbacks):
        first, *others = (adopt(each, bound) for each in model.runnables)
        return model.model_copy(update={"runnable": first, "fallbacks": others})
    watch_clients(model)
    if getattr(model, "stream_chunk_timeout", None) and (
        "stream_chunk_timeout" not in model.model_fields_set
    ):
        model = model.model_copy(update={"stream_chunk_timeout": None})
    if getattr(model, "root_async_client", None) is None or not hasattr(model, "openai_api_base"):
        return model
    return prepared(model, bound)


def family_of(model: object) -> str:
    """Whose conventions a model's class follows, such as "anthropic", or "" if they are unknown."""
    names = (kind.__name__ for kind in type(model).__mro__)
    return next((_FAMILIES[name] for name in names if name in _FAMILIES), "")
