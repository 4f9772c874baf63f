"""Accepting tool arguments that are malformed, but can only mean one thing."""

import json
from collections.abc import Container
from typing import Any

from retinue.core.limits import MAX_ARGUMENT_CHARS, MAX_NESTING
from retinue.core.text import as_json, storable
from retinue.core.values import check_value

_LONGEST_REPAIRED = 50_000


def read_arguments(written: Any) -> dict[str, Any]:
    """Raises ValueError, with a message for the model, if there is no sure reading."""
    try:
        for _ in range(2):  # some models encode twice
            if isinstance(written, str):
                written = _parse(written)
        if written is None:
            return {}
        if not isinstance(written, dict):
            raise ValueError("the arguments must be a JSON object")
    except RecursionError:
        raise ValueError(f"the arguments are nested over {MAX_NESTING} deep") from None
    try:
        check_value(written, MAX_ARGUMENT_CHARS)
    except ValueError as error:
        raise ValueError(f"the arguments cannot be taken: {error}") from None
    text = storable(as_json(written))
    _check_size(text)
    arguments: dict[str, Any] = json.loads(text)
    return arguments


def calls_in_text(text: str, offered: Container[str]) -> list[dict[str, Any]]:
    """The calls in a reply that is nothing but calls, written out instead of made."""
    text = unfenced(text)
    tagged = text.startswith("<tool_call>")
    if not (tagged or text.startswith(("{", "[{"))):
        return []
    calls = []
    for part in text.replace("</tool_call>", "").split("<tool_call>")[tagged:]:
        try:
            found = json.loads(part, strict=False)
        except (ValueError, RecursionError):
            found = None
        for call in found if isinstance(found, list) else [found]:
            if _is_a_call(call) and (tagged or call["name"] in offered):
                calls.append(
                    {"name": call["name"], "args": call.get("arguments", call.get("parameters"))}
                )
            elif tagged:  # plainly meant as a call, so it must not pass for an answer
                calls.append({"name": "tool_call", "args": part.strip().removesuffix("}")})
            else:
                return []
    return calls


def _is_a_call(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("name"), str)
        and bool(value.keys() & {"arguments", "parameters"})
        and value.keys() <= {"name", "arguments", "parameters", "id", "type"}
    )


def unfenced(text: str) -> str:
    """The text without a Markdown code fence around it."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```"):
        return text[3:-3].removeprefix("json").strip()
    return text


def _parse(text: str) -> Any:
    _check_size(text)
    text = unfenced(text)
    try:
        return json.loads(text, strict=False) if text else None
    except json.JSONDecodeError as error:
        # Text that does not close may have lost its end, and a repair would hide that.
        if not (text.startswith("{") and text.endswith("}")) or len(text) > _LONGEST_REPAIRED:
            raise ValueError(f"the arguments are not valid JSON: {error}") from None
        import json_repair

        try:
            return json_repair.loads(text)
        except Exception:  # some odd texts trip the library itself
            raise ValueError(f"the arguments are not valid JSON: {error}") from None


def _check_size(text: str) -> None:
    if len(text) > MAX_ARGUMENT_CHARS:
        raise ValueError(f"the arguments are over {MAX_ARGUMENT_CHARS:,} characters long")
