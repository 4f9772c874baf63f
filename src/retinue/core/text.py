"""Making text from outside safe to store and short enough to show."""

import json
import unicodedata
from collections.abc import Sequence
from typing import Any

_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)
_HIDING_CATEGORIES = ("Cc", "Cf", "Zl", "Zp")
_NEEDED_IN_TEXT = "\t\n\u200c\u200d"  # Persian, Indian scripts and emoji need the two joiners


def storable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold."""
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )


def has_control_characters(text: str) -> bool:
    """Test for control characters. Unlike `isprintable`, it allows no-break spaces and joiners."""
    return any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in text)


def spelled_out(text: str) -> str:
    """The text with an escape in place of each character that could hide or reorder others."""
    hiding = (c for c in {*text} if unicodedata.category(c) in _HIDING_CATEGORIES)
    return text.translate({ord(c): ascii(c)[1:-1] for c in hiding if c not in _NEEDED_IN_TEXT})


def clip(text: str, size: int) -> str:
    return text if len(text) <= size else text[: size - 1] + "…"


def one_line(text: str, size: int) -> str:
    return clip(" ".join(text[: size * 4].split()), size)


def unfenced(text: str) -> str:
    """The text without a Markdown code fence around it."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```"):
        return text[3:-3].removeprefix("json").strip()
    return text


def as_json(value: Any) -> str:
    return _ENCODER.encode(value)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 20) -> str:
    """The first names, and how many more there are."""
    named = ", ".join(clip(storable(name), 300) for name in names[:most])
    return named if len(names) <= most else f"{named} and {len(names) - most:,} more"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return "<$0.001" if 0 < cost < 0.001 else f"${cost:.3f}"
