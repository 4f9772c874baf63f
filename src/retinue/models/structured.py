"""Asking a provider to hold a typed result to its schema itself."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

_NEVER = "(?!)"


@dataclass(frozen=True)
class Support:
    options: Callable[[Json], Json | None]
    """The keyword arguments that ask for a schema, or None if the provider cannot take that one."""
    with_tools: str
    """Matches the models that can still call tools meanwhile, if their profile lists it."""
    source: str


def _openai_format(schema: Json) -> Json:
    closed = _closed(schema)
    return {"name": "result", "schema": closed or schema, "strict": closed is not None}


def _responses(schema: Json) -> Json:
    return {"text": {"format": {"type": "json_schema", **_openai_format(schema)}}}


def _chat(schema: Json) -> Json:
    # Given as `response_format`, it would make `ChatOpenAI` refuse every tool that is not strict.
    return {"extra_body": _response_format(schema)}


def _response_format(schema: Json) -> Json:
    return {"response_format": {"type": "json_schema", "json_schema": _openai_format(schema)}}


def _claude(schema: Json) -> Json | None:
    from anthropic import transform_schema

    if _closed(schema) is None:  # it would close an open object, which could then only be empty
        return None
    return {
        "output_config": {"format": {"type": "json_schema", "schema": transform_schema(schema)}}
    }


SUPPORT = {
    "responses": Support(_responses, "", "the OpenAI SDK's ResponseTextConfigParam"),
    "openai": Support(_chat, "", "the OpenAI SDK's ResponseFormatJSONSchema"),
    "anthropic": Support(_claude, "", "langchain-anthropic's output_config"),
    "bedrock": Support(
        lambda schema: _closed(schema) and _response_format(schema),
        "claude",
        "langchain-aws, which turns response_format into Converse's outputConfig",
    ),
    "google": Support(
        lambda schema: {"response_mime_type": "application/json", "response_json_schema": schema},
        r"gemini-[3-9]",
        "langchain-google-genai's response_json_schema",
    ),
    "groq": Support(_response_format, _NEVER, "the Groq SDK's response_format"),
    "ollama": Support(lambda schema: {"format": schema}, _NEVER, "langchain-ollama's format"),
    "deepseek": Support(
        lambda _: {"extra_body": {"response_format": {"type": "json_object"}}},
        _NEVER,
        "langchain-deepseek's json_mode",
    ),
}


def allows_tools(kind: str, model: str, profile: Json) -> bool:
    """Return whether a model can call tools under a schema, which others take as a grammar."""
    listed = profile.get("structured_output", kind == "responses")
    return bool(listed and re.search(SUPPORT[kind].with_tools, model))


def _closed(schema: Json) -> Json | None:
    """The schema as strict modes want it, or None if it allows values that they cannot express."""
    try:
        return _strict(schema) if schema.get("type") == "object" else None
    except ValueError:
        return None


def _strict(schema: Any) -> Json:
    kinds = {"type", "$ref", "enum", "const", "anyOf", "oneOf"}
    if not isinstance(schema, dict) or not schema.keys() & kinds or "prefixItems" in schema:
        raise ValueError("any value")
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}
    strict = {
        k: v
        for k, v in schema.items()
        if k not in ("default", "discriminator", "oneOf", "uniqueItems")
    }
    if schema.get("type") == "object":
        if schema.get("additionalProperties") or "properties" not in schema:
            raise ValueError("any keys")
        strict |= {"required": [*schema["properties"]], "additionalProperties": False}
    for key in schema.keys() & {"properties", "$defs"}:
        strict[key] = {name: _strict(part) for name, part in schema[key].items()}
    if schema.get("type") == "array":
        strict["items"] = _strict(schema.get("items"))
    if parts := schema.get("anyOf") or schema.get("oneOf"):
        strict["anyOf"] = [_strict(part) for part in parts]
    return strict
