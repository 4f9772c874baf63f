"""Finding the citations of documents in a text. Nothing here does I/O."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SUFFIX = re.compile(r"(?<=[\w)])\.(?:pdf|docx?|pptx?|xls[xm]?|html?|md|rst|txt|[ct]sv)\b", re.I)
_UNIT = r"(?P<unit>pages?|pp?\.?|slides?|sheets?|lines?)"
_NUMBERS = r"(?P<numbers>\d{1,6}(?:\s?(?:[-–,&]|and|to)\s?\d{1,6}\b){0,20})"
_AFTER = re.compile(rf"[`*\"”]{{0,2}}(?:#|[,:;]?\s[(\[]?(?:on |at )?){_UNIT}[\s=]?{_NUMBERS}", re.I)
_BEFORE = re.compile(rf"\b{_UNIT}\s?{_NUMBERS}\s(?:of|in)\s(?:the\s)?[`*\"“]{{0,2}}\S+$", re.I)
_IN_BRACKETS = re.compile(r"(?<![\w\]])\[[^\[\]]*$")
_AS_A_SOURCE = re.compile(r"\bsources?[*_]*:[^.]*$", re.I)
_CODE = re.compile(r"^```.*?^```", re.S | re.M)
_LONGEST_NAME = 300


class Citation(NamedTuple):
    lead: str
    """The text up to the end of the file's name. A name with spaces has no clear start."""
    numbers: tuple[int, ...]
    """Of pages, slides or sheets. Empty for lines, and for a whole file."""

    @property
    def name(self) -> str:
        """The last word of the name."""
        return re.split(r"[\s\[`*\"“,;]|(?<!\w)\(", self.lead)[-1]

    def is_of(self, path: str) -> bool:
        """Whether it names that file, by its path or by the end of that."""
        lead, parts = self.lead.casefold(), path.casefold().split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        return any(
            lead.endswith(end) and not re.search(r"(?:[\w.-]|\w/)$", lead.removesuffix(end))
            for end in endings
        )

    def __str__(self) -> str:
        return f"{self.name} at {', '.join(map(str, self.numbers))}" if self.numbers else self.name


def citations_in(text: str) -> Iterator[Citation]:
    """A document's name with a place in it, in square brackets, or after "Source:"."""
    text = _CODE.sub("", text)
    for found in _SUFFIX.finditer(text):
        start = max(0, found.start() - _LONGEST_NAME)
        lead, rest = text[start : found.end()].rpartition("\n")[2], text[found.end() :][:200]
        if "://" in lead.split()[-1]:
            continue
        stem = lead.removesuffix(found[0])
        place = _AFTER.match(rest) or _BEFORE.search(lead)
        is_bracketed = _IN_BRACKETS.search(lead) and re.match(r"[^\[\]\n]*\](?![(:\[])", rest)
        if place and not place["unit"].lower().startswith("line"):
            yield Citation(lead, tuple(map(int, re.findall(r"\d+", place["numbers"]))))
        elif place or is_bracketed or _AS_A_SOURCE.search(stem):
            yield Citation(lead, ())
