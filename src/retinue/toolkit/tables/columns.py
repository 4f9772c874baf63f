"""What each column holds. All its cells must agree on one way of writing, or it stays text."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import time, timedelta
from typing import TypeVar

from retinue.core.text import one_line
from retinue.toolkit.tables.dates import ORDERS, Moment, Order, read_date
from retinue.toolkit.tables.figures import is_date, is_missing, is_number
from retinue.toolkit.tables.numbers import MARKS, STORED, Number, read_duration, read_number

Style = TypeVar("Style", bound=str)
T = TypeVar("T")

_SAMPLE = 1000
_SERIALS = range(20_000, 60_000)  # 1954 to 2064
_DAY_SECONDS = 86_400
_SAYS_DATE = re.compile(r"(?:\b|_)(?i:date|datum|day)(?:\b|_)|Date")
_SAYS_LABEL = re.compile(r"(?i)(?:^|[ _])(?:version|release|firmware|section|chapter|phone)$")
_SAYS_DURATION = re.compile(r"(?i)dura|durée|dauer|elapsed|length|spent|wait|talk|hours")
_SAYS_DEGREES = re.compile(
    r"(?i)(?<![a-z])(?:lat|lon|lng|gps)(?![a-z])|^long$|latitud|longitud|[ck]oord|(?:breit|läng)engrad"
)
_THREE_PAIRS = re.compile(r"\d\d[-/.]\d\d[-/.]\d\d(?!\d)")
_NEARLY_NUMBER = re.compile(r"-?[^\x00-\x7f]?\d[\d.,]*(?: [^\W\d]{1,4}\.?|[kM])?")
_NEARLY_DATE = re.compile(r"(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?\W+\w+\.?\W\d{4})\b.{0,20}")


@dataclass(frozen=True)
class Readings:
    """For each way of writing that fits all the cells of a column, what they then mean."""

    name: str
    cells: list[str]
    """The distinct ones, without those that stand for no value."""
    numbers: dict[str, dict[str, Number]]
    dates: dict[Order, dict[str, Moment]]
    durations: dict[str, dict[str, Number]]

    @property
    def is_text(self) -> bool:
        return bool(self.cells) and not (self.numbers or self.dates or self.durations)


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    """As DuckDB calls it."""
    meanings: Mapping[str, object] = field(default_factory=dict)
    """The value of each cell that was read."""
    warning: str = ""
    """Why its values may mislead."""
    unit: str = ""
    read: Callable[[str], Number | None] | None = None
    """For a column of numbers, how to read another cell in the same way."""


def readings_of(name: str, distinct: Iterable[str]) -> Readings:
    cells = [cell for cell in distinct if not is_missing(cell)]
    numbers = _readings(cells, read_number, MARKS)
    if _SAYS_DEGREES.search(name):  # 52.520 degrees are not thousands
        fitting = (m for m in numbers if all(abs(n.value) <= 360 for n in numbers[m].values()))
        numbers = {mark: numbers[mark] for mark in fitting} or numbers
    return Readings(
        name,
        cells,
        numbers,
        _readings(cells, read_date, ORDERS),
        _readings(cells, read_duration, ("hours", "minutes")),
    )


def choose_fields(columns: Sequence[Readings], likelier_mark: str) -> list[Field]:
    """A column that can be read in two ways follows the others, if they show which way is meant."""
    figures = [column for column in columns if not _as_labels(column)]
    shown_mark = _shown(column.numbers for column in figures)
    # Coordinates are written in their own way in any country, so alone they overrule nothing.
    amounts = (column.numbers for column in figures if not _SAYS_DEGREES.search(column.name))
    if shown_mark != likelier_mark and not _shown(amounts):
        is_sure, shown_mark = False, "." if shown_mark else None
    else:
        is_sure = bool(shown_mark)
    shown_order = _shown(column.dates for column in columns)
    mark = shown_mark or likelier_mark
    order = shown_order or ("day" if mark == "," else "month")

    def chosen(column: Readings) -> Field:
        if column.numbers:
            return _as_labels(column) or _numbers(column, mark, is_sure)
        if column.dates:
            return _dates(column, order, sure=bool(shown_order))
        if column.durations:
            return _durations(column)
        return Field(column.name, "VARCHAR", warning=_why_text(column.cells))

    return list(map(chosen, columns))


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
) -> tuple[Style, str]:
    """One of the styles, and a warning if another is as good."""
    style = style if style in readings else next(iter(readings))
    for other in () if sure else readings.values():
        for cell, meaning in readings[style].items():
            if other[cell] != meaning:
                both = f"{say(meaning)}, but may mean {say(other[cell])}"
                return style, f"is ambiguous: {cell} was read as {both}"
    return style, ""


def _as_labels(column: Readings) -> Field | None:
    """Text that only looks like numbers, by its column's name or because 1.1 is not 1.10."""
    if not column.numbers or all(c.isdigit() or c.startswith(STORED) for c in column.cells):
        return None
    if _SAYS_LABEL.search(column.name):
        return Field(column.name, "VARCHAR")
    seen: dict[float, str] = {}
    are_dotted = all(re.fullmatch(r"[0-9]+\.[0-9]+", cell) for cell in column.cells)
    for cell in column.cells if are_dotted else ():
        if (twin := seen.setdefault(float(cell), cell)) != cell:
            why = f"was left as text, because {twin} and {cell} would be one number"
            return Field(column.name, "VARCHAR", warning=f"{why}. Cast it if they are the same")
    return None


def _numbers(column: Readings, mark: str, sure: bool) -> Field:
    mark, doubt = _choose(column.numbers, mark, sure, lambda number: f"{number.value:.15g}")
    numbers = column.numbers[mark]
    units = sorted({number.unit for number in numbers.values()} - {""})
    if "%" in units and not all(number.unit for number in numbers.values()):
        units.append("plain numbers")
    mixed = f"mixes {' and '.join(units)}, which cannot be added up" if len(units) > 1 else ""
    values = {cell: number.value for cell, number in numbers.items()}
    serial = _SAYS_DATE.search(column.name) and all(
        _SERIALS.start <= value < _SERIALS.stop for value in values.values()
    )
    days = "may hold Excel's dates, as days since 1899-12-30" if serial else ""
    unit = units[0] if len(units) == 1 else ""
    warning = _joined(doubt, mixed, days)
    return Field(column.name, _type(values), values, warning, unit, lambda c: read_number(c, mark))


def _dates(column: Readings, order: Order, sure: bool) -> Field:
    def say(moment: Moment) -> str:
        return f"{moment.value.day} {moment.value:%B %Y}"

    order, doubt = _choose(column.dates, order, sure, say)
    moments = column.dates[order]
    short = (
        f"has years of two digits: {cell} was read as {say(moment)}, but may be of another century"
        for cell, moment in moments.items()
        if moment.is_century_guessed
    )
    timed = any(moment.value.time() != time() for moment in moments.values())
    values = {cell: m.value if timed else m.value.date() for cell, m in moments.items()}
    is_mixed = len({moment.has_zone for moment in moments.values()}) > 1
    zones = "has times with a zone and times without, which were taken as UTC" if is_mixed else ""
    if _may_start_with_years(column.cells):
        read = f"{column.cells[0]} was read as {say(moments[column.cells[0]])}"
        doubt = f"is ambiguous: {read}, but may start with its year"
    warning = _joined(doubt, next(short, ""), zones)
    return Field(column.name, "TIMESTAMP" if timed else "DATE", values, warning)


def _may_start_with_years(cells: list[str]) -> bool:
    """As 24-01-15 and 24-02-16 may. Among real dates, years vary less than days."""
    if not all(_THREE_PAIRS.match(cell) and read_date(f"20{cell}", "day") for cell in cells):
        return False
    return len({cell[:2] for cell in cells}) < len({cell[6:8] for cell in cells})


def _durations(column: Readings) -> Field:
    """Times of day, unless the column's name or a value of 24 hours or more says otherwise."""
    values = {cell: number.value for cell, number in column.durations["hours"].items()}
    within_a_day = all(0 <= value < _DAY_SECONDS for value in values.values())
    if within_a_day and not _SAYS_DURATION.search(column.name):
        return Field(column.name, "TIME", {c: timedelta(seconds=v) for c, v in values.items()})
    _, doubt = _choose(column.durations, "hours", False, lambda n: f"{n.value:,} seconds")
    return Field(
        column.name, _type(values), values, doubt, "seconds", lambda c: read_duration(c, "hours")
    )


def _type(numbers: Mapping[str, float]) -> str:
    return "BIGINT" if all(isinstance(value, int) for value in numbers.values()) else "DOUBLE"


def _joined(*warnings: str) -> str:
    return "; it ".join(filter(None, warnings))


def _why_text(cells: list[str]) -> str:
    """A warning for a column that one would take for numbers or dates."""
    if any(cell.isdigit() and not is_number(cell) for cell in cells):
        return ""  # codes
    sample = cells[:_SAMPLE]
    kinds = (("dates", is_date, _NEARLY_DATE), ("numbers", is_number, _NEARLY_NUMBER))
    for kind, fits, nearly in kinds:
        if sample and 2 * sum(fits(c) or bool(nearly.fullmatch(c)) for c in sample) >= len(sample):
            if (odd := next((cell for cell in cells if not fits(cell)), None)) is None:
                return f"was left as text, because there is no one format to its {kind}"
            if any(map(fits, sample)):
                return f"was left as text, because it has {one_line(odd, 40)!r} among its {kind}"
            return f"was left as text, so values like {one_line(odd, 40)!r} sort as words do"
    return ""
