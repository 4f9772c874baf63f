"""What the model is asked, and what it may reply."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

STABLE = "\ufdd0"
"""Put in a message to say that all before it recurs in other prompts. The model never sees it."""

Message = tuple[str, str]
"""A role and what it says."""


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[Message]
    start: str = ""
    """Words put in the model's mouth. The reply is what follows them."""
    grammar: str | None = None
    schema: Mapping[str, Any] | None = None
    most_tokens: int = 1024
    prose: bool = False
    """Whether to discourage repetition, which suits free text and ruins queries."""
    stop: Sequence[str] = ()


def lesson(system: str, examples: Iterable[tuple[str, str]], question: str) -> list[Message]:
    """A system message, worked examples as earlier turns, and then the real question."""
    messages = [("system", system)]
    for asked, answered in examples:
        messages += [("user", asked), ("assistant", answered)]
    return [*messages, ("user", STABLE + question)]


def exactly(text: str) -> str:
    """The grammar that admits only this text."""
    return json.dumps(text, ensure_ascii=False)


def one_of(texts: Iterable[str]) -> str:
    return either(exactly(text) for text in texts)


def either(rules: Iterable[str]) -> str:
    """The grammar that admits any of these; empty if there are none."""
    joined = " | ".join(dict.fromkeys(rule for rule in rules if rule))
    return f"({joined})" if joined else ""


def clip(text: str, most: int) -> str:
    """Shorten from the middle, and say so."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most} characters left out]\n{text[-most // 2 :]}"
