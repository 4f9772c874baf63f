"""Finding the citations of documents in a text. Nothing here does I/O."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

_OF_PAGES = r"pdf|docx?|pptx?|xls[xm]?"
_SUFFIX = re.compile(rf"(?<=[\w)])\.(?:{_OF_PAGES}|html?|md|rst|txt|[ct]sv)(?![a-z0-9]|_\w)", re.I)
_HAS_PAGES = re.compile(rf"\.(?:{_OF_PAGES})$", re.I)
# Chinese and Japanese put no space before a name.
_OF_A_NAME = r"[^\W_\u3040-\u30ff\u4e00-\u9fff]"
_INSIDE_A_NAME = re.compile(rf"(?:{_OF_A_NAME}_*|[.-]|\w/)$")

_MORE = r"(?:\s?(?:[-–,&]|and|to)\s?\d{1,6}\b){0,20}"
# After a singular, a number that a word follows is no page, as in "page 2, 900 euros".
_PAGES = (
    rf"(?:(?:pages|pp\.?|slides|sheets)[\s=]?\d{{1,6}}{_MORE}"
    rf"|(?:page|pg?\.?|slide|sheet)[\s=]?\d{{1,6}}(?:[-–]\d{{1,6}})?(?:{_MORE}(?=[\])]))?)"
)
_CLOSE, _OPEN = r"[`*_\"”'’]{0,2}", r"[`*_\"“'‘]{0,2}"
_GAP = r"(?:\]\([^()\s]*\))?(?:#|[,:;]\s?|\s[-–—|]\s|\s)[(\[]?(?:on |at )?"
_SECTION = r"(?:(?:section|chapter|clause|§)\s?[\w.]{1,12},\s)?"
_NEXT_PAGES = rf"(?:(?:[,;]|,? and)\s{_PAGES}(?!\d|\s(?:of|in)\s|,\s\S+\.\w)){{0,20}}"
_PAGES_AFTER = re.compile(rf"{_CLOSE}{_GAP}{_SECTION}({_PAGES}{_NEXT_PAGES})", re.I)
# Word files have lines in place of pages. Further off, a number may be a year or an amount.
_NUMBERED = (".pdf", ".pptx", ".xlsx", ".xlsm")
_NUMBER_AFTER = re.compile(
    rf"{_CLOSE}(?:[:#](\d{{1,6}}(?:[-–,]\d{{1,6}}){{0,20}})|[:,]?\s(\d{{1,3}}{_MORE})\])"
)
_NAME = rf"{_OPEN}(?:(?:(?!(?:and|or|the|in|of|is|to)\s)[\w-]+\s){{1,3}})?\S+$"
_PAGES_BEFORE = re.compile(
    rf"(?:\b({_PAGES})\s(?:of|in)\s(?:the\s)?|[\[(]({_PAGES}),\s){_NAME}", re.I
)
_LINES_AFTER = re.compile(rf"{_CLOSE}{_GAP}lines?[\s=]?\d", re.I)
_LINES_BEFORE = re.compile(rf"\blines?\s?\d{{1,6}}{_MORE}\s(?:of|in)\s(?:the\s)?\S+$", re.I)

# No index, as in x[a.md], and no list of strings, option or link of a wiki.
_IN_BRACKETS = re.compile(r"(?<![\w\[])\[(?![\"'-])[^\[\]]*$")
_BRACKET_CLOSES = re.compile(r"[^\[\]\n]*\](?!\(|:\s*\S*[/.]\S|\[\w*\])")
_AS_A_SOURCE = re.compile(
    r"(?:\bsources?[*_]*:(?:[^.]|\.\w)*|^\s*\[\^?\d+\]:?\s.*|\baccording to \S*)$", re.I
)
_LIST_OF_SOURCES = re.compile(
    r"^[#*_ ]*(?:sources?|references|citations|bibliography)[*_: ]*\n+"
    r"(?: *(?:[-*+]|\d+[.)]) .*\n*)+",
    re.I | re.M,
)
_IN_PARENTHESES = re.compile(r"\((?:see )?[^\s()]+$")
_CODE = re.compile(r"^[ \t]*(```|~~~).*?^[ \t]*\1", re.S | re.M)
_LONGEST_NAME = 300


class Citation(NamedTuple):
    lead: str
    """The text up to the end of the file's name. A name with spaces has no clear start."""
    numbers: tuple[int, ...] = ()
    """The cited pages, slides or sheets. A citation of lines or of a whole file has none."""
    may_be_a_mention: bool = False
    """Whether the citation is only a name in parentheses or a link, and may claim no reading."""

    @property
    def name(self) -> str:
        """The last word of the name."""
        return re.split(r"[\s\[【`*\"“‘,;]|(?<!\w)[('_]", self.lead)[-1]

    @property
    def is_in_brackets(self) -> bool:
        return self.lead.rfind("[") > self.lead.rfind("]")

    def among(self, paths: Iterable[str]) -> list[str]:
        """List the paths that the citation names, whole or by their ends. The longest wins."""
        lead = self.lead.casefold()
        leads = {lead, unquote(lead), lead.replace("/tmp/workspace/", "")}
        fits = {path: max(_fit(each, path.casefold()) for each in leads) for path in paths}
        best = max(fits.values(), default=0)
        return [path for path, fit in fits.items() if best and fit == best]

    def is_named_in(self, text: str) -> bool:
        return bool(re.search(rf"(?<!{_OF_A_NAME}){re.escape(self.name)}", text, re.I))

    def __str__(self) -> str:
        return f"{self.name} at {', '.join(map(str, self.numbers))}" if self.numbers else self.name


def has_pages(name: str) -> bool:
    """Return whether a file is of a format that only documents have, unlike Markdown or HTML."""
    return bool(_HAS_PAGES.search(name))


def can_be_cited(path: str) -> bool:
    return any(found.end() == len(path) for found in _SUFFIX.finditer(path))


def citations_in(text: str) -> Iterator[Citation]:
    """Yield each document that is named with a place, in square brackets, or as a source."""
    text = _CODE.sub("", text)
    lists = [range(*found.span()) for found in _LIST_OF_SOURCES.finditer(text)]
    for found in _SUFFIX.finditer(text):
        start, end = max(0, found.start() - _LONGEST_NAME), found.end()
        lead, rest = text[start:end].rpartition("\n")[2], text[end : end + 200]
        if "://" in lead.split()[-1] or re.match(r"\]\(\w+://", rest):
            continue
        stem = lead.removesuffix(found[0])
        bare = _NUMBER_AFTER.match(rest) if found[0].lower() in _NUMBERED else None
        if pages := _PAGES_AFTER.match(rest) or _PAGES_BEFORE.search(lead) or bare:
            numbers = re.findall(r"\d+", pages[1] or pages[2])
            yield Citation(lead, tuple(map(int, numbers)))
        elif _names_a_source(stem, rest) or any(found.start() in each for each in lists):
            yield Citation(lead)
        elif has_pages(lead) and _IN_PARENTHESES.search(lead) and rest.startswith(")"):
            yield Citation(lead, may_be_a_mention=True)


def _names_a_source(stem: str, rest: str) -> bool:
    # Inside backticks, brackets and colons are code.
    prose = stem if stem.count("`") % 2 == 0 else stem.rpartition("`")[0]
    return bool(
        _LINES_AFTER.match(rest)
        or _LINES_BEFORE.search(stem)
        or (_IN_BRACKETS.search(prose) and _BRACKET_CLOSES.match(rest))
        or _AS_A_SOURCE.search(prose)
    )


def _fit(lead: str, path: str) -> int:
    """The length of the longest end of the path that the lead ends in, as a whole name."""
    if not lead.endswith(path.rpartition("/")[2]):
        return 0
    parts = path.split("/")
    ends = ("/".join(parts[start:]) for start in range(len(parts)))
    whole = (e for e in ends if lead.endswith(e) and not _INSIDE_A_NAME.search(lead[: -len(e)]))
    return len(next(whole, ""))
