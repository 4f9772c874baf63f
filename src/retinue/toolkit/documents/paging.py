"""Showing a model a file a page at a time, each with its source. These functions block."""

import io
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from retinue.core.errors import Mistake
from retinue.core.source import Excerpt, Source
from retinue.core.text import count
from retinue.toolkit.documents.document import READ_AT_ONCE, Document, Part, UnreadableDocument
from retinue.toolkit.documents.reader import HTML, format_of, read_document
from retinue.toolkit.documents.text import open_text

_LONGEST_LINE = 1_000_000


@dataclass(frozen=True)
class Wanted:
    """Which piece of a file. A line of 0 was not asked for."""

    page: int = 1
    start_line: int = 0
    end_line: int = 0
    raw: bool = False
    """An HTML page's source, rather than its text."""

    def __post_init__(self) -> None:
        if 0 < self.end_line < self.start_line:
            raise Mistake("end_line is before start_line")

    @property
    def by_lines(self) -> bool:
        return bool(self.start_line or self.end_line)


def read_excerpt(name: str, content: Path, wanted: Wanted, digest: str | None = None) -> Excerpt:
    """Raises `UnreadableDocument`, or `Mistake` if the file has no such piece."""
    with content.open("rb") as file:
        suffix = format_of(name, file.read(16))
    if suffix and not (suffix == HTML and wanted.raw):
        try:
            return _of_document(name, read_document(content, suffix, digest), wanted)
        except UnreadableDocument:
            if suffix != HTML:  # a page that gives no text still has its source
                raise
    with open_text(content) as text:
        if wanted.by_lines:
            return _lines(Source(path=name), text, wanted)
        return _window(name, text, content.stat().st_size, wanted.page)


def _of_document(name: str, document: Document, wanted: Wanted) -> Excerpt:
    if not document.unit:
        whole = document.parts[0].text
        if wanted.by_lines:
            return _lines(Source(path=name), io.StringIO(whole), wanted)
        shown = _window(name, io.StringIO(whole), len(whole), wanted.page)
        return Excerpt(f"{shown.sources[0]}\n{shown.text}", shown.sources)
    last = document.parts[-1].number or 0
    if not (parts := [part for part in document.parts if (part.number or 0) >= wanted.page]):
        raise Mistake(f"{name} has only {count(last, document.unit)}")
    if wanted.by_lines or len(parts[0].text) > READ_AT_ONCE:
        source, onward = document.source(name, parts[0]), f"page={parts[0].number}, "
        shown = _lines(source, io.StringIO(parts[0].text), wanted, onward)
        is_through = shown.sources[0].last_line == parts[0].text.count("\n") + 1
        rest = parts[1:] if is_through else []
    else:
        taken = _fitting(parts)
        sources = [document.source(name, part) for part in taken]
        texts = (f"{s}\n{p.text or '(No text.)'}" for s, p in zip(sources, taken, strict=True))
        shown, rest = Excerpt("\n\n".join(texts), sources), parts[len(taken) :]
    notes = [f"It has {document.gaps}."] if document.gaps else []
    if rest:
        notes.append(f"It has {count(last, document.unit)}. Read on with page={rest[0].number}.")
    text = f"{shown.text}\n[{' '.join(notes)}]" if notes else shown.text
    return Excerpt(text, shown.sources, {name: document.gaps} if document.gaps else {})


def _fitting(parts: list[Part]) -> list[Part]:
    """The first part, and as many of the next as fit in one reading."""
    size = 0
    for place, part in enumerate(parts):
        size += len(part.text) + 50  # its source takes room too
        if place and size > READ_AT_ONCE:
            return parts[:place]
    return parts


def _window(name: str, text: TextIO, size: int, page: int) -> Excerpt:
    """The page of a text that has none of its own is a fixed number of characters."""
    first = 1
    for _ in range(min(page - 1, size // READ_AT_ONCE + 1)):
        first += text.read(READ_AT_ONCE).count("\n")
    shown, more = text.read(READ_AT_ONCE), bool(text.read(1))
    if page == 1 and not more:
        return Excerpt(shown or "(The file is empty.)", [Source(path=name)])
    if not shown:
        raise Mistake(f"{name} has fewer than {page} pages")
    source = Source(path=name, line=first, last_line=first + shown[:-1].count("\n"))
    onward = f"\n[Page {page} of about {size // READ_AT_ONCE + 1:,}. Read on with page={page + 1}.]"
    return Excerpt(shown + onward if more else shown, [source])


def _lines(within: Source, text: TextIO, wanted: Wanted, onward: str = "") -> Excerpt:
    first = wanted.start_line or 1
    shown, size, number, note = list[str](), 0, 0, ""
    for number, line in enumerate(islice(text, min(wanted.end_line, 2**62) or None), 1):
        if number < first:
            continue
        size += len(line)
        if shown and size > READ_AT_ONCE:
            note = f"\n[Read on with {onward}start_line={number}.]"
            break
        cut = f"… [{len(line) - _LONGEST_LINE:,} more characters]"
        shown.append(line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + cut)
    if not shown:
        raise Mistake(f"{within} has only {count(number, 'line')}")
    source = within.model_copy(update={"line": first, "last_line": first + len(shown) - 1})
    return Excerpt(f"{source}\n" + "".join(shown).removesuffix("\n") + note, [source])
