"""What each column holds. All its cells must agree on one way of writing, or it stays text."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from typing import TypeVar

from retinue.core.text import one_line
from retinue.toolkit.tables.dates import Order, read_date
from retinue.toolkit.tables.numbers import MARKS, Number, read_number
from retinue.toolkit.tables.sheet import Field, Row, Type, Value

Style = TypeVar("Style", bound=str)
T = TypeVar("T")

_ORDERS: tuple[Order, Order] = ("month", "day")
_MISSING = {"", "-", "--", "–", "—", "?", ".", "na", "n/a", "n.a.", "nan", "null", "none", "\\n"}
_MISSING |= {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!"}
_SAMPLE = 1000
_SERIALS = range(20_000, 60_000)  # 1954 to 2064


@dataclass(frozen=True)
class _Column:
    name: str
    cells: list[str]
    numbers: dict[str, dict[str, Number]]
    """For each decimal mark that fits every cell, what the cells then mean."""
    dates: dict[Order, dict[str, datetime]]


def read_columns(names: list[str], rows: list[Row], likelier_mark: str) -> list[Field]:
    """A column that can be read in two ways follows the others, if they show which way is meant."""
    columns = [_column(name, [row[index] for row in rows]) for index, name in enumerate(names)]
    shown_mark = _shown(column.numbers for column in columns)
    shown_order = _shown(column.dates for column in columns)
    mark = shown_mark or likelier_mark
    order = shown_order or ("day" if mark == "," else "month")
    return [
        _numbers(column, mark, sure=bool(shown_mark))
        if column.numbers
        else _dates(column, order, sure=bool(shown_order))
        if column.dates
        else _texts(column)
        for column in columns
    ]


def is_figure(cell: str) -> bool:
    """Whether it is a number or a date, in any way of writing them."""
    return _is_number(cell) or _is_date(cell)


def _is_number(cell: str) -> bool:
    return any(read_number(cell, mark) for mark in MARKS)


def _is_date(cell: str) -> bool:
    return any(read_date(cell, order) for order in _ORDERS)


def _column(name: str, cells: list[str]) -> _Column:
    present = _present(cells)
    numbers = _readings(present, read_number, MARKS)
    return _Column(name, cells, numbers, {} if numbers else _readings(present, read_date, _ORDERS))


def _present(cells: list[str]) -> list[str]:
    return [cell for cell in dict.fromkeys(cells) if cell.lower() not in _MISSING]


def _readings(
    cells: list[str], read: Callable[[str, Style], T | None], styles: Sequence[Style]
) -> dict[Style, dict[str, T]]:
    readings = {}
    for style in styles if cells else ():
        meanings = {}
        for cell in cells:
            if (meaning := read(cell, style)) is None:
                break
            meanings[cell] = meaning
        else:
            readings[style] = meanings
    return readings


def _shown(readings: Iterable[Mapping[Style, object]]) -> Style | None:
    styles = {next(iter(fitting)) for fitting in readings if len(fitting) == 1}
    return styles.pop() if len(styles) == 1 else None


def _choose(
    readings: dict[Style, dict[str, T]], style: Style, sure: bool, say: Callable[[T], str]
) -> tuple[dict[str, T], str]:
    """One reading, and a warning if another is as good."""
    chosen = readings.get(style) or next(iter(readings.values()))
    for other in () if sure else readings.values():
        for cell, meaning in chosen.items():
            if other[cell] != meaning:
                both = f"{say(meaning)}, but may mean {say(other[cell])}"
                return chosen, f"is ambiguous: {cell} was read as {both}"
    return chosen, ""


def _numbers(column: _Column, mark: str, sure: bool) -> Field:
    numbers, doubt = _choose(column.numbers, mark, sure, lambda number: f"{number.value:.15g}")
    units = sorted({number.unit for number in numbers.values()} - {""})
    if "%" in units and not all(number.unit for number in numbers.values()):
        units.append("plain numbers")
    mixed = f"mixes {' and '.join(units)}, which cannot be added up" if len(units) > 1 else ""
    says_date = re.search(r"(?:\b|_)(?i:date|datum|day)(?:\b|_)|Date", column.name)
    whole = all(isinstance(number.value, int) for number in numbers.values())
    values: list[Value] = [numbers[c].value if c in numbers else None for c in column.cells]
    serial = says_date and all(int(number.value) in _SERIALS for number in numbers.values())
    days = "may hold Excel's dates, as days since 1899-12-30" if serial else ""
    warning = "; it ".join(filter(None, [doubt, mixed, days]))
    unit = units[0] if len(units) == 1 else ""
    return Field(column.name, "BIGINT" if whole else "DOUBLE", values, warning, unit)


def _dates(column: _Column, order: Order, sure: bool) -> Field:
    moments, doubt = _choose(column.dates, order, sure, lambda day: f"{day.day} {day:%B %Y}")
    timed = any(moment.time() != time() for moment in moments.values())
    meanings = {cell: moment if timed else moment.date() for cell, moment in moments.items()}
    kind: Type = "TIMESTAMP" if timed else "DATE"
    return Field(column.name, kind, [meanings.get(cell) for cell in column.cells], doubt)


def _texts(column: _Column) -> Field:
    values: list[Value] = [str(cell) or None for cell in column.cells]
    return Field(column.name, "VARCHAR", values, _why_text(_present(column.cells)))


def _why_text(cells: list[str]) -> str:
    """A warning for a column that one would take for numbers or dates."""
    if any(cell.isdigit() and not _is_number(cell) for cell in cells):
        return ""  # codes
    for kind, fits in (("numbers", _is_number), ("dates", _is_date)):
        if cells and 2 * sum(map(fits, islice(cells, _SAMPLE))) >= min(len(cells), _SAMPLE):
            odd = next((cell for cell in cells if not fits(cell)), None)
            why = f"it has {one_line(odd, 40)!r} among" if odd else "there is no one format to"
            return f"was left as text, because {why} its {kind}"
    return ""
