"""CSV and its kin: the encoding, the separator, and the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from retinue.toolkit.tables.numbers import read_number
from retinue.toolkit.tables.sheet import MOST_CELLS, Grid, Row, UnreadableTable, too_big

# The comma is last, because files with any of the others have commas in their values too.
_SEPARATORS = "\t;|,"
_ENCODINGS = "cp1252 utf_16 utf_16_le utf_16_be utf_32 cp1250 cp1251 cp932 gb18030".split()
_SAMPLE = 100_000
_DECLARED = re.compile(r'"?sep=([^\w"\r\n])"?[\r\n]')
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'(\d+)""")


def read_text(content: bytes) -> Grid:
    text, notes = _decode(content)
    if "\0" in text:
        raise UnreadableTable("it is neither text nor an .xlsx workbook")
    declared = _DECLARED.match(text)
    text = text[declared.end() :] if declared else text
    separator = declared[1] if declared else _separator(text[:_SAMPLE])
    rows: list[Row] = []
    cells = 0
    try:
        for row in _split(text, separator):
            rows.append([_plain(cell.strip()) for cell in row])
            if (cells := cells + len(row) + (not row)) > MOST_CELLS:
                raise too_big(f"{MOST_CELLS:,} cells")
    except csv.Error as error:
        raise UnreadableTable(f"row {len(rows) + 1} is not valid CSV: {error}") from error
    if rows and text.count('"') % 2 and any("\n" in cell for cell in rows[-1]):
        raise UnreadableTable(f"a quote in row {len(rows)} is never closed")
    return Grid("", rows, "," if separator == ";" else ".", notes)


def _decode(content: bytes) -> tuple[str, list[str]]:
    if b"\0" not in content[:100]:
        with suppress(UnicodeDecodeError):
            return content.decode("utf-8-sig").lstrip("\ufeff").rstrip("\0\x1a"), []
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=0.5)
    # A few accents fit many code pages equally well; the list is in order of likelihood.
    best = min(matches, key=lambda m: (m.chaos, _ENCODINGS.index(m.encoding)), default=None)
    if best is None:
        raise UnreadableTable("its encoding is unknown. Save it as UTF-8")
    guessed = [] if best.encoding.startswith("utf") else [f"its text was read as {best.encoding}"]
    return str(best).lstrip("\ufeff"), guessed


def _split(text: str, separator: str) -> Iterator[Row]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _separator(sample: str) -> str:
    """The one that gives the most rows the same number of cells."""

    def regularity(separator: str) -> int:
        with suppress(csv.Error):
            widths = Counter(len(row) for row in islice(_split(sample, separator), 200))
            return max((count for width, count in widths.items() if width > 1), default=0)
        return 0

    header, *lines = [line.strip() for line in sample.splitlines()[:200] if line.strip()] or [""]
    if "," not in header and all(read_number(n, ",") or read_number(n, ".") for n in lines):
        return "\t"  # one column, whose commas are part of its numbers
    return max(_SEPARATORS, key=regularity)


def _plain(cell: str) -> str:
    """Exports write ="007" or '007 so that Excel keeps the zeros."""
    kept = cell[:1] in ("=", "'") and _KEPT_AS_TEXT.fullmatch(cell)
    return (kept[1] or kept[2] or "") if kept else cell
