"""Reading text, Markdown and PDF files into passages, each with its place in the file."""

import re
from collections.abc import Iterator
from pathlib import Path

from retinue.core.pdf import pages_of

SUFFIXES = (".txt", ".md", ".markdown", ".rst", ".pdf")

_PASSAGE = 600  # characters; about what the default encoder reads
_HEADING = re.compile(r"#{1,6} ")


def read_passages(path: Path) -> list[tuple[str, str]]:
    """Each is a place, such as "line 12" or "page 3", and a text."""
    if path.suffix.lower() != ".pdf":
        from charset_normalizer import from_bytes

        content = path.read_bytes()
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = str(from_bytes(content).best() or "")
        return [(f"line {line}", passage) for line, passage in split(text)]
    pages = enumerate(pages_of(path), 1)
    return [(f"page {n}", passage) for n, page in pages for _, passage in split(page)]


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
    for number, line in enumerate(text.splitlines(), 1):
        pieces = re.findall(rf".{{1,{_PASSAGE}}}(?:\s|$)|.{{{_PASSAGE}}}", line.strip())
        yield from ((number, piece.strip()) for piece in pieces or [""])
