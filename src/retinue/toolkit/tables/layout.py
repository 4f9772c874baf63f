"""Where in a grid the table is: below any title, and without blank rows, totals or footnotes."""

import re
from collections import Counter
from dataclasses import dataclass, field

from retinue.core.text import one_line
from retinue.toolkit.tables.columns import is_figure
from retinue.toolkit.tables.dates import read_date
from retinue.toolkit.tables.sheet import MOST_CELLS, MOST_COLUMNS, Grid, Row, too_big
from retinue.toolkit.tables.totals import find_totals

_SAMPLE = 200
_FOOTNOTES = 10
_YEAR = re.compile(r"(?:19|20)\d\d")


@dataclass
class ParsedTable:
    names: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    """Each as long as `names`."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def find_table(grid: Grid) -> ParsedTable:
    table = ParsedTable()
    rows = {number: row for number, row in enumerate(grid.rows, start=1) if any(row)}
    start = _first_row(dict(list(rows.items())[:_SAMPLE]))
    if above := [row for number, row in rows.items() if number < start]:
        table.notes.append(f"left out above the header: {_quote(above)}")
    body = {number: row for number, row in rows.items() if number > start}
    header = rows[start]
    if _is_data(header, next(iter(body.values()), [])):
        table.warnings.append(f"it seems to have no header, so row {start} was read as data")
        header, body = [""] * len(header), {start: header, **body}
    elif sum(map(bool, header)) > 1:
        body = {number: row for number, row in body.items() if row != header}  # on every page

    if len(body) > 1 and _are_units(body.get(start + 1, []), body.get(start + 2, [])):
        table.notes.append(f"left out as units: {_quote([body.pop(start + 1)])}")
    if footnotes := _footnotes(body, header):
        table.notes.append(f"left out below the table: {_quote([body.pop(n) for n in footnotes])}")
    totals = find_totals(body)
    if totals:
        table.notes.append(f"left out as totals: row {one_line(', '.join(map(str, totals)), 60)}")
    if wrong := [number for number, adds_up in totals.items() if not adds_up]:
        table.warnings.append(f"row {wrong[0]} was left out as a total, but is not the rows' sum")
    body = {number: row for number, row in body.items() if number not in totals}
    if long := [number for number, row in body.items() if any(row[len(header) :])]:
        table.warnings.append(
            f"row {long[0]} has more cells than the header, so its values may be misplaced"
        )

    used = sorted({i for row in (header, *body.values()) for i, cell in enumerate(row) if cell})
    if len(used) > MOST_COLUMNS or len(used) * len(body) > MOST_CELLS:
        raise too_big(f"{MOST_COLUMNS:,} columns or {MOST_CELLS:,} cells")
    table.names = _names(_pick(header, used))
    table.rows = [_pick(row, used) for row in body.values()]
    return table


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _first_row(rows: dict[int, Row]) -> int:
    """The first that is as full as most, unless the one above is its header, with a gap."""
    rows = {number: row for number, row in rows.items() if not _is_preamble(row)} or rows
    widths = Counter(map(_filled, rows.values()))
    usual = max(widths, key=lambda width: (width > 1, widths[width], width))
    first = next(number for number, row in rows.items() if _filled(row) >= usual)
    full, above = rows[first], rows.get(first - 1, [])
    unnamed_index = bool(above) and not above[0] and _filled(above) == _filled(full) - 1
    labels = 2 * _filled(above) > usual and not any(map(is_figure, above))
    heads_data = any(map(is_figure, full)) and not _are_periods(full)
    if widths[usual] == 1 and widths[1] > _FOOTNOTES:
        return min(rows)  # one column, with a stray separator
    return first - 1 if unnamed_index or (labels and heads_data) else first


def _is_preamble(row: Row) -> bool:
    """Such as "Exported: | 1 May" or "# made by ..."."""
    first = next(filter(None, row))
    return first.startswith("# ") or (first.endswith(":") and _filled(row) <= 2)


def _are_periods(row: Row) -> bool:
    """Years and dates head the columns of a wide table."""
    figures = [cell for cell in row if is_figure(cell)]
    if all(_YEAR.fullmatch(cell) for cell in figures):
        return True
    return len(figures) > 1 and all(read_date(c, "day") or read_date(c, "month") for c in figures)


def _is_data(row: Row, following: Row) -> bool:
    figures = list(map(is_figure, row))
    return not _are_periods(row) and figures == list(map(is_figure, following))


def _are_units(row: Row, following: Row) -> bool:
    """Short labels such as "kg", and only above figures."""
    pairs = [(cell, below) for cell, below in zip(row, following, strict=False) if cell]
    return (
        len(row) > 1
        and bool(pairs)
        and all(
            len(cell) <= 12 and not is_figure(cell) and is_figure(below) for cell, below in pairs
        )
    )


def _footnotes(body: dict[int, Row], header: Row) -> list[int]:
    """Lone texts at the end, from the first that is set apart or is plainly no record."""
    lone: list[int] = []
    for number in list(body)[: -_FOOTNOTES - 1 : -1] if _filled(header) > 1 else ():
        row = body[number]
        if _filled(row) > 1 or is_figure(next(filter(None, row))):
            break
        lone.insert(0, number)
    for place, number in enumerate(lone):
        text = next(filter(None, body[number]))
        if number - 1 not in body or re.search(r"^[^\w\"']|: |\d+ (?:rows|records)", text):
            return lone[place:]
    return []


def _pick(row: Row, places: list[int]) -> Row:
    return [row[place] if place < len(row) else "" for place in places]


def _names(header: Row) -> list[str]:
    names: dict[str, str] = {}
    for place, cell in enumerate(header, start=1):
        name = " ".join(cell.split())[:100] or f"column_{place}"
        while name.lower() in names:
            name += f"_{place}"
        names[name.lower()] = name
    return list(names.values())


def _quote(rows: list[Row]) -> str:
    return repr(one_line(" / ".join(" ".join(filter(None, row)) for row in rows), 160))
