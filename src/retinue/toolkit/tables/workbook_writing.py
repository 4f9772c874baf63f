"""Writing an .xlsx workbook in which no cell is a formula and nothing is cut or rounded."""

import math
import re
from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

from retinue.toolkit.tables.grid import as_text

_MOST_ROWS = 1_048_576
_LONGEST_CELL = 32_767
_EXACT_DIGITS = 15
# What XML cannot hold is written as _x001B_, and so is the start of a text that looks like that.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_WIDEST_CHARACTER = len("_x001B_")


def write_workbook(path: Path, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """A text that is too long for one cell goes on in further columns, after all the others."""
    if len(rows) >= _MOST_ROWS:
        raise OSError(f"a sheet holds at most {_MOST_ROWS - 1:,} rows. Write CSV or Parquet")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Rows")

    def cell(value: Any) -> Any:
        if not isinstance(value, str | float):
            return value
        # openpyxl would take "=1" for a formula and "#N/A" for an error, and round a float.
        typed = WriteOnlyCell(sheet, value if isinstance(value, str) else repr(float(value)))
        typed.data_type = "s" if isinstance(value, str) else "n"
        return typed

    further = [
        (place, part)
        for place in range(len(columns))
        for part in range(1, max((len(_parts(row[place])) for row in rows), default=1))
    ]
    header = [*columns, *(f"{columns[place]} (part {part + 1})" for place, part in further)]
    sheet.append([cell(_parts(name)[0]) for name in header])
    for row in rows:
        split = list(map(_parts, row))
        rest = [split[place][part] if part < len(split[place]) else None for place, part in further]
        sheet.append([cell(value) for value in (*(parts[0] for parts in split), *rest)])
    book.save(path)


def _parts(value: Any) -> list[Any]:
    """The value itself if Excel can hold it, or else its text in pieces that fit a cell."""
    if _is_native(value):
        return [value]
    text = as_text(value)
    whole = _escaped(text)
    if len(whole.encode("utf-16-le")) <= 2 * _LONGEST_CELL:
        return [whole]
    is_plain = whole == text and max(text) <= "\uffff"
    size = _LONGEST_CELL // (1 if is_plain else 2 if whole == text else _WIDEST_CHARACTER)
    return [_escaped(text[start : start + size]) for start in range(0, len(text), size)]


def _escaped(text: str) -> str:
    return _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _is_native(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int | Decimal):
        exact = Decimal(value)
        return exact.is_finite() and len(exact.as_tuple().digits) <= _EXACT_DIGITS
    if isinstance(value, date | time):
        return getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900
    return value is None or isinstance(value, timedelta)
