"""Keeping keys and declared secrets out of the journal, and so out of every store and trace."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from retinue.core.situation import Exchange

REDACTED = "[redacted]"

_SECRET_NAMES = (
    "API_KEY",
    "ACCESS_KEY",
    "SECRET_KEY",
    "PRIVATE_KEY",
    "_TOKEN",
    "_SECRET",
    "_PASSWORD",
)
_KEY_SHAPED = re.compile(r"\bsk-(?=[\w-]{0,200}[A-Za-z0-9]{20})[\w-]+")
_STRUCTURE = frozenset({"type", "run", "task", "parent", "agent", "call", "id", "status", "kind"})


def looks_like_a_key(value: str) -> bool:
    """Placeholders such as "none" or "not-needed" are words that a run may well use."""
    return len(value) >= 16 or (len(value) >= 8 and any(map(str.isdigit, value)))


def keys_in(environment: Mapping[str, str]) -> list[str]:
    names = (name for name in environment if name.endswith(_SECRET_NAMES))
    tokens = [entry.partition(":")[2] for entry in environment.get("RETINUE_TOKENS", "").split(",")]
    found = [*(environment[name] for name in names), *map(str.strip, tokens)]
    return [value for value in found if looks_like_a_key(value)]


def _spellings(secret: str) -> list[str]:
    """Also as it stands inside JSON or a repr, which is how tools' results and errors hold it."""
    quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    return [secret, *(text[1:-1] for text in quoted)]


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        forms = {form for secret in set(secrets) if secret for form in _spellings(secret)}
        self._secrets = sorted(forms, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            if secret in text:
                text = text.replace(secret, REDACTED)
        return _KEY_SHAPED.sub(REDACTED, text) if "sk-" in text else text

    def scrub(self, value: Any) -> Any:
        """The value with no secret in it. A model is changed in place."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.scrub(item) for item in value]
        if isinstance(value, dict):
            return {self.scrub(key): self.scrub(item) for key, item in value.items()}
        if isinstance(value, BaseModel | Exchange):
            fields = vars(value)
            for name in fields.keys() - _STRUCTURE:
                if fields[name]:
                    fields[name] = self.scrub(fields[name])
        return value
