"""Keeping secrets out of the journal, and so out of every prompt, store and trace."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from retinue.core.situation import Exchange

PLACEHOLDER = "[redacted:c7e1a94f]"
"""What stands for a secret. The digits keep any ordinary document from holding it by chance."""
PLACEHOLDER_ADVICE = (
    f"holds {PLACEHOLDER}, which stands for a secret that you cannot see or use. Leave it out. "
    "To change a file that has one, edit only the text around it"
)

_KEY_SHAPED = re.compile(r"\bsk-(?=[\w-]{0,200}[A-Za-z0-9]{20})[\w-]+")
_KEY_BEGUN = re.compile(r"\b(s|sk|sk-[\w-]{0,1000})\Z")
# These fields tie events to each other, or to a user or a file, so no secret may change them.
_STRUCTURE = frozenset(
    "type run task parent agent call id status kind thread user owner login to needs label "
    "path digest snapshot role purpose fault by".split()
)


def _spellings(secret: str) -> list[str]:
    """Also as it stands inside JSON, a repr or a URL, which is how results and errors hold it."""
    quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    return [secret, quote(secret, safe="", errors="replace"), *(text[1:-1] for text in quoted)]


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = frozenset(filter(None, secrets))
        forms = {form for secret in self.secrets for form in _spellings(secret)}
        self._forms = sorted(forms, key=len, reverse=True)

    def text(self, text: str) -> str:
        for form in self._forms:
            if form in text:
                pieces = (piece.replace(form, PLACEHOLDER) for piece in text.split(PLACEHOLDER))
                text = PLACEHOLDER.join(pieces)
        return _KEY_SHAPED.sub(PLACEHOLDER, text) if "sk-" in text else text

    def scrub(self, value: Any) -> Any:
        """The value with no secret in it. A model is changed in place."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.scrub(item) for item in value]
        if type(value) is tuple:
            return tuple(self.scrub(item) for item in value)
        if isinstance(value, dict):
            return {self.scrub(key): self.scrub(item) for key, item in value.items()}
        if isinstance(value, BaseModel | Exchange):
            fields = vars(value)
            for name, field in fields.items():
                if name not in _STRUCTURE and not isinstance(field, int | float | None):
                    fields[name] = self.scrub(field)
        return value

    def settled(self, text: str) -> int:
        """The length of the text's start that no continuation can make part of a secret."""
        end = begun.start() if (begun := _KEY_BEGUN.search(text)) else len(text)
        for form in self._forms:
            place = text.find(form[0], max(0, len(text) - len(form) + 1), end)
            while place >= 0 and not form.startswith(text[place:]):
                place = text.find(form[0], place + 1, end)
            end = end if place < 0 else place
        # A whole secret may reach over that point, and must not be sent in halves.
        for form in self._forms:
            place = text.find(form, max(0, end - len(form) + 1), end + len(form) - 1)
            end = end if place < 0 else min(end, place)
        keys = _KEY_SHAPED.finditer(text) if "sk-" in text else ()
        return min([end, *(key.start() for key in keys if key.end() > end)])


class RedactedStream:
    """Passes streamed text on, holding back what may turn out to be the start of a secret."""

    def __init__(self, redactor: Redactor, send: Callable[[str], None]) -> None:
        self._redactor, self._send = redactor, send
        self._held = ""

    def write(self, piece: str) -> None:
        self._held += piece
        self._release(self._redactor.settled(self._held))

    def finish(self) -> None:
        self._release(len(self._held))

    def _release(self, end: int) -> None:
        if end:
            ready, self._held = self._held[:end], self._held[end:]
            self._send(self._redactor.text(ready))
