"""Checking an endpoint's `api` and `settings` against its provider's class."""

from importlib import import_module
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from retinue.core.agent import Endpoint
from retinue.core.collector import collector_paused
from retinue.core.errors import ConfigError, choices
from retinue.core.validation import describe

_CLASSES = {
    "openai": "langchain_openai:ChatOpenAI",
    "azure_openai": "langchain_openai:AzureChatOpenAI",
    "anthropic": "langchain_anthropic:ChatAnthropic",
    "google_genai": "langchain_google_genai:ChatGoogleGenerativeAI",
    "bedrock": "langchain_aws:ChatBedrockConverse",
    "bedrock_converse": "langchain_aws:ChatBedrockConverse",
    "ollama": "langchain_ollama:ChatOllama",
    "groq": "langchain_groq:ChatGroq",
    "deepseek": "langchain_deepseek:ChatDeepSeek",
    "local": "retinue.models.local:LocalChat",
}
_SET_ELSEWHERE = {
    "model": "the endpoint's model",
    "base_url": "the endpoint's base_url",
    "api_key": "the endpoint's api_key_env",
    "use_responses_api": "the endpoint's api",
    "max_retries": "the team's retry_policy",
}


def check_endpoint(endpoint: Endpoint, provider: str) -> None:
    """Raise `ConfigError` for what the provider cannot take. A model object has no `provider`."""
    if not provider and (
        endpoint.api or endpoint.settings or endpoint.base_url or endpoint.api_key_env
    ):
        raise ConfigError(
            "api, settings, base_url and api_key_env are for a model that is named, as in "
            '"provider:NAME". Set them on the model object itself'
        )
    if endpoint.api and provider not in ("openai", "azure_openai"):
        raise ConfigError(f"api is for openai and azure_openai, and {provider} has only one")
    if endpoint.settings and provider in _CLASSES:
        module, _, name = _CLASSES[provider].partition(":")
        try:
            with collector_paused():
                kind = getattr(import_module(module), name)
        except ImportError:
            return  # building the model will say which package to install
        check_settings(endpoint, kind)


def check_settings(endpoint: Endpoint, kind: type[BaseModel]) -> None:
    """Refuse a setting that the class lacks. Most would pass it on, or drop it without a word."""
    fields = {
        spelling: (name, field)
        for name, field in kind.model_fields.items()
        for spelling in (name, field.alias or name, *getattr(field.validation_alias, "choices", ()))
    }
    for key, value in endpoint.settings.items():
        if key not in fields:
            known = choices(key, [name for name in fields if name not in _SET_ELSEWHERE], 5)
            raise ConfigError(f"{kind.__name__} has no setting {key!r}. {known.rstrip('.')}")
        name, field = fields[key]
        spellings = (spelling for spelling in fields if fields[spelling][0] == name)
        if own := next((_SET_ELSEWHERE[s] for s in spellings if s in _SET_ELSEWHERE), None):
            raise ConfigError(f"{key} is no setting here. Use {own}")
        _check_value(key, value, field.annotation)


def _check_value(key: str, value: Any, annotation: Any) -> None:
    try:
        config = ConfigDict(arbitrary_types_allowed=True)
        TypeAdapter(tuple[annotation], config=config).validate_python((value,))
    except ValidationError as error:
        if isinstance(value, str | int | float):  # the class may read others in ways of its own
            raise ConfigError(f"the setting {key}{describe(error, most=1)[1:]}") from None
