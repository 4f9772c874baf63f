"""Keeping secrets out of the journal, and so out of every prompt, store and trace."""

import hashlib
import json
import os.path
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
# In bytes, what stands before a text is its length, which may look like a letter.
_KEY_SHAPED_BYTES = _KEY_SHAPED.pattern.replace(r"\b", r"(?<![A-Za-z]{2})").encode()
_KEY_BEGUN = re.compile(r"\b(s|sk|sk-[\w-]{0,1000})\Z")
_UNBROKEN = re.compile(r"[A-Za-z0-9]{8}")
_CUT_MARKS = ("…", "...")
# These fields tie events to each other, or to a user or a file, so no secret may change them.
_STRUCTURE = frozenset(
    "type run task parent agent call id status kind thread user owner login trial to needs label "
    "path digest snapshot role purpose fault by".split()
)

Gap = tuple[int, int, int]
"""The start, length and `_hint` of a secret that was left out of some bytes."""


def _hint(secret: bytes) -> int:
    """Digest a secret just enough to tell it from others, and too little to confirm a guess."""
    return int.from_bytes(hashlib.sha256(secret).digest()[:2])


def _without_start(text: str, secret: str, marks: tuple[str, ...], placeholder: str) -> str:
    """Replace each start of the secret that a mark has cut short."""
    kept, done, place = [], 0, 0
    while (place := text.find(secret[:8], place)) >= 0:
        start = os.path.commonprefix([secret, text[place : place + len(secret)]])  # noqa: RUF071
        # A key's public prefix, as in "sk-proj-...", is ordinary text.
        if text.startswith(marks, place + len(start)) and _UNBROKEN.search(start):
            kept += [text[done:place], placeholder]
            done = place + len(start)
        place += len(start)
    return "".join([*kept, text[done:]])


def _spellings(secret: str) -> list[str]:
    """List a secret as it is, and as results and errors quote it in JSON, a repr or a URL."""
    quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    return [secret, quote(secret, safe="", errors="replace"), *(text[1:-1] for text in quoted)]


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = frozenset(filter(None, secrets))
        forms = {form for secret in self.secrets for form in _spellings(secret)}
        self._forms = sorted(forms, key=len, reverse=True)
        self._keys = [s for s in self.secrets if len(s) >= 16 and any(map(str.isdigit, s))]

    def text(self, text: str) -> str:
        for form in self._forms:
            if form in text:
                pieces = (piece.replace(form, PLACEHOLDER) for piece in text.split(PLACEHOLDER))
                text = PLACEHOLDER.join(pieces)
        if self._keys and any(mark in text for mark in _CUT_MARKS):
            text = self._without_cut_keys(text)
        return _KEY_SHAPED.sub(PLACEHOLDER, text) if "sk-" in text else text

    def _without_cut_keys(self, text: str) -> str:
        """Redact the end of a key that is left when a tool or an error message shortens it."""
        for key in self._keys:
            if key[:8] in text:
                text = _without_start(text, key, _CUT_MARKS, PLACEHOLDER)
            if key[-8:] in text:
                text = _without_start(text[::-1], key[::-1], _CUT_MARKS, PLACEHOLDER[::-1])[::-1]
        return text

    def blank(self, data: bytes) -> tuple[bytes, list[Gap]]:
        """Serialised state with zeros for its secrets, which `fill` can put back."""
        gaps: list[Gap] = []

        def zeros(found: re.Match[bytes]) -> bytes:
            gaps.append((found.start(), len(found[0]), _hint(found[0])))
            return bytes(len(found[0]))

        for pattern in (*map(re.escape, self._as_bytes()), _KEY_SHAPED_BYTES):
            data = re.sub(pattern, zeros, data)
        return data, gaps

    def fill(self, data: bytes, gaps: Iterable[Gap]) -> bytes | None:
        """Put back the secrets that `blank` left out. Returns None if one is not known here."""
        known, filled = {(len(s), _hint(s)): s for s in self._as_bytes()}, bytearray(data)
        for start, length, hint in gaps:
            if (length, hint) not in known:
                return None
            filled[start : start + length] = known[length, hint]
        return bytes(filled)

    def _as_bytes(self) -> list[bytes]:
        return [form.encode(errors="replace") for form in self._forms]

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

    def __init__(self, redactor: Redactor, *readers: Callable[[str], None]) -> None:
        self._redactor, self._readers = redactor, readers
        self._held = ""

    def write(self, piece: str) -> None:
        self._held += piece
        self._release(self._redactor.settled(self._held))

    def finish(self) -> None:
        self._release(len(self._held))

    def _release(self, end: int) -> None:
        if end:
            ready, self._held = self._held[:end], self._held[end:]
            for read in self._readers:
                read(self._redactor.text(ready))
