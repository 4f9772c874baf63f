"""Cutting a file's text into passages, each with its source."""

import re
from collections.abc import Iterator

from retinue.core.source import Source
from retinue.toolkit.documents.document import Document

_PASSAGE = 600  # characters; about what the default encoder reads
_HEADING = re.compile(r"#{1,6} ")


def passages_of(name: str, document: Document) -> list[tuple[Source, str]]:
    is_a_table = document.unit == "sheet" or name.lower().endswith((".csv", ".tsv"))
    passages = []
    for part in document.parts:
        # A row means little without the names of its columns.
        columns = part.text.partition("\n")[0][: _PASSAGE // 2] if is_a_table else ""
        for line, text in split(part.text):
            headed = f"{columns}\n{text}" if columns and line > 1 else text
            passages.append((document.source(name, part, line), headed))
    return passages


def split(text: str) -> Iterator[tuple[int, str]]:
    """Passages with their first lines. They break at headings, else between lines or words."""
    heading, lines, first, size = "", list[str](), 1, 0
    for number, line in _short_lines(text):
        starts_section = bool(_HEADING.match(line))
        if size and (
            starts_section or size + len(line) > _PASSAGE or (not line and size > _PASSAGE / 2)
        ):
            yield first, "\n".join([heading, *lines]).strip()
            lines, size = [], 0
        if starts_section:  # it goes before each passage of its section
            heading, first = line, number
        else:
            first = first if size else number
            lines.append(line)
            size += len(line)
    if size or heading:
        yield first, "\n".join([heading, *lines]).strip()


def _short_lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        pieces = re.findall(rf".{{1,{_PASSAGE}}}(?:\s|$)|.{{{_PASSAGE}}}", line.strip())
        yield from ((number, piece.strip()) for piece in pieces or [""])
