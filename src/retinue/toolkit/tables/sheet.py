"""A table before and after it is understood, and how big one may be."""

from dataclasses import dataclass, field
from datetime import date
from typing import Literal

MOST_BYTES = 50 << 20
MOST_UNPACKED_BYTES = 200 << 20
MOST_CELLS = 5_000_000
MOST_COLUMNS = 1_000
MOST_SHEETS = 100

Value = str | int | float | date | None
Type = Literal["VARCHAR", "BIGINT", "DOUBLE", "DATE", "TIMESTAMP"]
Row = list[str]


class UnreadableTable(Exception):
    """A file holds no table that can be read. The message says why."""


def too_big(limit: str) -> UnreadableTable:
    return UnreadableTable(f"it is over the limit of {limit}. Split it, or save it as Parquet")


class Figure(str):
    """A number that a workbook stored as one, so that its point is surely a decimal point."""

    __slots__ = ()


@dataclass
class Grid:
    """Cells as they were saved, without the spaces around them."""

    name: str
    rows: list[Row]
    decimal_mark: str = "."
    """The likelier one, where the numbers themselves do not tell."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    values: list[Value]
    warning: str = ""
    """Why its values may mislead."""
    unit: str = ""
    """The currency or percent sign that its numbers had."""


@dataclass(frozen=True)
class Sheet:
    name: str
    """Empty for a text file."""
    fields: list[Field]
    notes: list[str]
    """What was left out or assumed, with good reason."""
    warnings: list[str]
    """Why any result from it may mislead."""
