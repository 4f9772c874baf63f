"""The cells of a table as a file holds them, and how big a table may be."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

MOST_UNPACKED_BYTES = 200 << 20
MOST_CELLS = 10_000_000
MOST_COLUMNS = 1_000
MOST_SHEETS = 100

NumberedRow = tuple[int, list[Any]]
"""The line or row of the file at which it starts, and its cells. An empty line has none."""

Recogniser = Callable[[list[str]], bool]
"""Tells whether a row is split as the caller expects, as it is if it has a known column."""


class UnreadableTable(Exception):
    """A file holds no table that can be read. The message says why."""


class NotATable(UnreadableTable):
    """A file is sound, but holds something else, such as prose or settings."""


def too_big(limit: str) -> UnreadableTable:
    return UnreadableTable(f"it is over the limit of {limit}. Split it into smaller files")


def check_size(cells: int, columns: int = 0) -> None:
    if cells > MOST_CELLS:
        raise too_big(f"{MOST_CELLS:,} cells")
    if columns > MOST_COLUMNS:
        raise too_big(f"{MOST_COLUMNS:,} columns")


@dataclass
class Grid:
    rows: Iterable[NumberedRow]
    """They can be gone through more than once. A cell of delimited text is its exact text."""
    name: str = ""
    """The name of a workbook's sheet."""
    has_header: bool = False
    """Whether the format itself names the columns, so that the first row is surely the header."""
    notes: list[str] = field(default_factory=list)
    """What was assumed, with good reason."""
    warnings: list[str] = field(default_factory=list)
    """Why a result may mislead. Going through the rows can add to them."""


def as_text(cell: Any) -> str:
    """A cell of any type, as a text file would hold it."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list | tuple | dict):
        return json.dumps(cell, ensure_ascii=False, default=as_text)
    if isinstance(cell, timedelta):
        minutes, rest = divmod(abs(cell), timedelta(minutes=1))
        sign = "-" if cell < timedelta() else ""
        return f"{sign}{minutes // 60}:{minutes % 60:02}:{str(rest).removeprefix('0:00:')}"
    if isinstance(cell, bytes):
        return "".join(f"\\x{byte:02X}" for byte in cell)
    return "" if cell is None else str(cell)


def texts(cells: Iterable[Any]) -> list[str]:
    """The cells as text, without the spaces around them."""
    return [as_text(cell).strip() for cell in cells]


def distinct_names(header: Iterable[str]) -> list[str]:
    """Names for a format in which none may be empty, or the same as another in any case."""
    given = list(header)
    reserved = {name.lower() for name in given}
    names: dict[str, str] = {}
    for place, written in enumerate(given, start=1):
        name = written or f"column_{place}"
        while name.lower() in names or (name != written and name.lower() in reserved):
            name += f"_{place}"
        names[name.lower()] = name
    return list(names.values())
