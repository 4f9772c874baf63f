"""CSV and its kin: the separator, and the cells."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from retinue.toolkit.tables.figures import is_figure, is_number
from retinue.toolkit.tables.grid import Grid, NumberedRow, Recogniser, check_size, texts

# The comma is last, because files with any of the others have commas in their values too.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\0"  # which no text holds
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 500_000
_DECLARED = re.compile(r'"?sep=([^\w"\r\n])"?(?=[\r\n])')
_LINE = re.compile(r"([^\r\n]*+)(?:\r*\n|\r|\Z)")
_BREAK = re.compile(r"\r*\n|\r")


@dataclass
class DelimitedRows:
    """The rows of RFC 4180, except that a quote which does not enclose its cell is only text.

    The `csv` module would join rows at such a quote, and its limit on the size of a cell can
    only be raised for the whole process.
    """

    text: str
    separator: str
    warnings: list[str] = field(default_factory=list)
    stray_quote: int = 0
    """The first line, of those gone through, with a quote that opens a cell and never closes it."""

    def __iter__(self) -> Iterator[NumberedRow]:
        mark = re.escape(self.separator)
        cell = re.compile(rf'(?: *"((?:[^"]++|"")*+)" *|([^{mark}\r\n]*+))(?:({mark})|\r*\n|\r|\Z)')
        text, position, number = self.text, 0, 1
        while position < len(text) and (line := _LINE.match(text, position)):
            if '"' not in line[1]:
                yield number, line[1].split(self.separator) if line[1] else []
                position, number = line.end(), number + 1
                continue
            cells = []
            for found in cell.finditer(text, position):
                quoted, bare, goes_on = found.groups()
                cells.append(bare if quoted is None else quoted.replace('""', '"'))
                if bare and bare[0] == '"' and not self.stray_quote:
                    self.stray_quote = number
                    self._warn(f"a quote on line {number} does not enclose its cell, so it is text")
                if not goes_on:
                    break
            yield number, cells
            if found.end() > line.end():
                lines = _BREAK.split(text[position : found.end()].rstrip("\r\n"))
                self._doubt_joined(number, lines, len(cells))
                number += len(lines) - 1
            position, number = found.end(), number + 1

    def _doubt_joined(self, number: int, lines: list[str], width: int) -> None:
        """Two stray quotes can look like one cell of several lines."""
        rows = [line.split(self.separator) for line in lines]
        if width > 1 and all(len(row) == width for row in rows):
            alike = any(all(map(is_figure, texts(column))) for column in zip(*rows, strict=True))
            if alike or self.separator == "\t":
                self._warn(f"quotes join line {number} to the next, though each may be a row")

    def _warn(self, warning: str) -> None:
        if len(self.warnings) < 3 and warning not in self.warnings:
            self.warnings.append(warning)


def read_delimited(text: str, recognises: Recogniser | None = None) -> Grid:
    warnings: list[str] = []
    if declared := _DECLARED.match(text):
        text, separator = text[declared.end() :], declared[1]
    else:
        separator = _separator(text[:_SAMPLE_CHARACTERS], recognises, warnings)
    lines = text.count("\n") or text.count("\r")
    width = max(map(len, _sample(text[:_SAMPLE_CHARACTERS], separator)), default=1)
    check_size(min(lines * width, lines + text.count(separator)))  # before any row is split
    return Grid(DelimitedRows(text, separator, warnings), warnings=warnings)


def is_regular(rows: DelimitedRows) -> bool:
    """Whether a text that could as well be prose or a log has the even rows of a table."""
    sample = _sample(rows.text[:_SAMPLE_CHARACTERS], rows.separator)
    even = _even_rows(sample)
    is_prose = _is_spaced(even) and not _has_figures(even)
    return len(even) > max(1, len(sample) / 2) and not is_prose


def _separator(text: str, recognises: Recogniser | None, warnings: list[str]) -> str:
    """The one that gives the most rows the same number of cells."""
    samples = {separator: _sample(text, separator) for separator in _SEPARATORS}
    known = [
        separator
        for separator, rows in samples.items()
        if recognises and any(len(row) > 1 and recognises(texts(row)) for row in rows)
    ]
    best = max(known or samples, key=lambda separator: len(_even_rows(samples[separator])))
    rows = samples[best]
    if not (even := _even_rows(rows)):
        return _NO_SEPARATOR
    if known or best == "\t" or len(rows[0]) > 1:
        return best
    # The first line is a title above a table, or the header of one column with punctuation in it.
    if all(is_number(best.join(row).strip()) for row in rows[1:] if len(row) > 1):
        return _NO_SEPARATOR
    shape = "".join("1" if len(row) == 1 else "n" for row in rows).strip("1")
    is_block = len(even) > 1 and "1" not in shape
    if _has_figures(even) or (is_block and not _is_spaced(even)):
        return best
    if is_block and len(even) == len(rows) - 1:
        warnings.append(f"it was read as one column, since its first line has no {best!r}")
    return _NO_SEPARATOR


def _sample(text: str, separator: str) -> list[list[str]]:
    rows = (cells for _, cells in DelimitedRows(text, separator) if any(map(str.strip, cells)))
    return list(islice(rows, _SAMPLE_ROWS))


def _even_rows(rows: list[list[str]]) -> list[list[str]]:
    """Those with the commonest number of cells above one."""
    widths = Counter(len(row) for row in rows if len(row) > 1).most_common(1)
    return [row for row in rows if widths and len(row) == widths[0][0]]


def _is_spaced(rows: list[list[str]]) -> bool:
    """In a sentence, a space follows the comma."""
    return 2 * sum(row[1].startswith(" ") for row in rows) > len(rows)


def _has_figures(rows: list[list[str]]) -> bool:
    """Whether some column has a name, and under it only figures or that name again."""
    return any(
        not is_figure(name) and (below := {*cells} - {name, ""}) and all(map(is_figure, below))
        for name, *cells in map(texts, zip(*rows, strict=True))
    )
