"""Which row of a grid is the header."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Any

from retinue.core.text import one_line
from retinue.toolkit.tables.figures import is_date, is_figure, is_missing
from retinue.toolkit.tables.grid import Grid, UnreadableTable, texts

_SAMPLE = 200
_COMPARED = 10
_YEAR = re.compile(r"(?:19|20)\d\d")
_LABEL = re.compile(r"[^\W\d]+(?:[ ./-][^\W\d]+){0,2}")
_COLUMN_WORDS = re.compile(
    r"(?i)(?:(?:id|key|code|(?:first|last|full|user)?name|first|last|title|text|note|comment"
    r"|message|description|question|answer|request|review|label|category|type|status|value|item"
    r"|product|customer|user|agent|team|e-?mail|address|city|country|region|date)s?[ _]?)+"
)
_PLACEHOLDER = re.compile(
    r"(?i)tb[acd]|poa|pending|unknown|missing|free|waived|cancell?ed|absent|none yet|not [a-z]+"
    r"|no data|[<>] ?[\d.,]+"
)

Row = list[str]


@dataclass
class Header:
    cells: list[Any]
    """As they were written. They are all empty if the table has no header."""
    skipped: int
    """How many rows of the grid come before the data, blank ones included."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def find_header(grid: Grid) -> Header:
    """Raises `UnreadableTable` if there is no row at all."""
    if grid.has_header:
        return Header(next(iter(grid.rows))[1], skipped=1)
    filled = ((place, cells) for place, (_, cells) in enumerate(grid.rows) if any(texts(cells)))
    if not (sample := list(islice(filled, _SAMPLE))):
        raise UnreadableTable("it is empty")
    rows = [texts(cells) for _, cells in sample]
    first = _first_full(rows)
    below = rows[first + 1 : first + 1 + _COMPARED]
    is_data = _is_data(rows[first], below)
    # Records with empty cells may come before the first full one.
    while is_data and first and sample[first - 1][0] + 1 == sample[first][0]:
        above = rows[first - 1]
        if len(above) < len(rows[first]) or _is_remark(above) or not _is_data(above, rows[first:]):
            break
        first -= 1
    # A blank row sets a title apart, unless nothing below it could be the header.
    is_joined = first > 0 and (is_data or sample[first - 1][0] + 1 == sample[first][0])
    if is_joined and _heads(rows[first - 1], rows[first], below, is_data):
        first, is_data = first - 1, False
    place, cells = sample[first]
    header = Header([""] * len(cells), place) if is_data else Header(cells, place + 1)
    if first:
        header.notes.append(f"left out above the header: {quote(rows[:first])}")
    if is_data:
        header.warnings.append(f"it seems to have no header, so row {place + 1} was read as data")
    elif _may_be_data(rows[first], rows[first + 1 :]):
        header.warnings.append(f"{quote([rows[first]])} was read as the header, but may be data")
    elif _starts_with_years(below):
        header.warnings.append(f"{quote(below[:1])} was read as data, but may be a second header")
    return header


def quote(rows: list[Row]) -> str:
    return repr(one_line(" / ".join(" ".join(filter(None, row)) for row in rows), 160))


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _first_full(rows: list[Row]) -> int:
    """The first row that fills most of the usual width, and is no remark about the file."""
    widths = Counter(map(_filled, rows))
    usual = max(widths, key=lambda width: (width > 1, widths[width], width))
    if widths[usual] == 1 and widths[1] > _COMPARED and _filled(rows[0]) == 1:
        return 0  # one column, with a stray cell beside it
    full = (n for n, row in enumerate(rows) if 3 * _filled(row) > 2 * usual and not _is_remark(row))
    return next(full, 0)


def _is_remark(row: Row) -> bool:
    """Such as "Exported: | 1 May" or "# made by ..."."""
    first = next(filter(None, row))
    return first.startswith("# ") or (first.endswith(":") and _filled(row) <= 2)


def _heads(above: Row, row: Row, below: list[Row], is_data: bool) -> bool:
    """Whether the row above the first full one is a header with gaps, and not a title."""
    if len(above) < len(row) and _filled(above) < 2:
        return False
    if is_data:
        is_a_title = len(row) > 2 and not any(above[1:])
        return not (is_a_title or _is_data(above, [row]))
    if any(map(_holds_figures, columns_under(row, below))):
        return False  # words above figures are the header
    are_names = _filled(above) >= min(2, _filled(row)) and not any(map(is_figure, above))
    is_labelled_value = above[0].endswith(":") and _filled(above) < _filled(row)
    return (are_names and not is_labelled_value) or (bool(row[0]) and not above[0])


def _is_data(row: Row, below: list[Row]) -> bool:
    """Whether it has no name where the rows below it have figures, and is like them."""
    over_figures = _cells_over_figures(row, below)
    if _has_only_placeholders(over_figures) and _starts_like_a_record(row, below):
        return True
    if _are_periods(row) and not (below and all(map(_are_periods, below))):
        return False
    if any(map(is_figure, over_figures)):
        return all(is_figure(cell) or is_missing(cell) for cell in over_figures)
    if not _is_like_its_records(row, below):
        return False
    # A name does not come again in its column, as a value or a pattern such as A-17 does.
    others = columns_under(row, [other for other in below if other != row])
    recurs = (cell and _pattern(cell) in map(_pattern, others[n]) for n, cell in enumerate(row))
    return bool(over_figures and row[0]) or any(recurs)


def _may_be_data(row: Row, below: list[Row]) -> bool:
    if _has_a_lone_year(row) or _is_like_its_records(row, below):
        return True
    if any(map(_COLUMN_WORDS.fullmatch, row)) or _numbers_its_columns(row):
        return False
    compared = below[:_COMPARED]
    over_figures = _cells_over_figures(row, compared)
    return _has_only_placeholders(over_figures) or _starts_like_a_record(row, compared)


def _cells_over_figures(row: Row, below: list[Row]) -> Row:
    pairs = zip(row, columns_under(row, below), strict=True)
    return [cell for cell, column in pairs if _holds_figures(column)]


def _has_only_placeholders(cells: Row) -> bool:
    """Whether some are words, and each of those stands for a figure, as "pending" does."""
    words = [cell for cell in cells if not (is_figure(cell) or is_missing(cell))]
    return bool(words) and all(map(_PLACEHOLDER.fullmatch, words))


def _starts_like_a_record(row: Row, below: list[Row]) -> bool:
    """Whether its first cell is a figure, a code or an address, like most cells below it."""
    cell, column = row[0], [other[0] for other in below if other != row]
    if is_figure(cell):
        return _holds_figures(column) and not _are_periods(row)
    alike = sum(_pattern(other) == _pattern(cell) for other in column)
    return _pattern(cell) != cell and 2 * alike > len(column)


def _numbers_its_columns(row: Row) -> bool:
    """Whether its whole numbers rise in even steps, as in "0 | 1 | 2 | target"."""
    numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 10]
    return len(numbers) > 2 and len({b - a for a, b in pairwise(numbers)}) == 1


def _is_like_its_records(row: Row, below: list[Row]) -> bool:
    """Whether nothing shows it to be a header: its words, their style, or figures below them."""
    below = [other for other in below if other != row]
    if not below or _are_periods(row):
        return False
    if not row[0] and below[0][0] in ("0", "1"):  # a data frame's index has no name
        return False
    for cell, column in zip(row, columns_under(row, below), strict=True):
        styles = {_style(other) for other in column if not is_missing(other)}
        is_set_apart = _style(cell) and styles and _style(cell) not in styles
        is_a_name = _COLUMN_WORDS.fullmatch(cell) and not any(map(_COLUMN_WORDS.fullmatch, column))
        if not is_missing(cell) and (_holds_figures(column) or is_set_apart or is_a_name):
            return False
    return True


def _style(cell: str) -> str:
    """How a few plain words are written. Any other text, such as a sentence, has no style."""
    return ("lower" if cell[0].islower() else "capital") if _LABEL.fullmatch(cell) else ""


def _pattern(cell: str) -> str:
    """The same for two addresses, and for two codes that differ only in their digits."""
    return re.sub(r"\d+", "0", re.sub(r"^\S+(@|://)\S+$", r"\1", cell))


def _are_periods(row: Row) -> bool:
    """Years and dates head the columns of a wide table."""
    figures = [cell for cell in row if is_figure(cell)]
    are_dates = len(figures) > 1 and all(map(is_date, figures))
    return are_dates or (bool(figures) and all(map(_YEAR.fullmatch, figures)))


def _has_a_lone_year(row: Row) -> bool:
    """A record such as "Rent | 2000" looks like the header "Country | 2000"."""
    return sum(map(is_figure, row)) == 1 and any(map(_YEAR.fullmatch, row))


def _starts_with_years(rows: list[Row]) -> bool:
    """Whether the first row's figures are several years, and the next row's are not years."""
    if len(rows) < 2:
        return False
    first, second = ([*filter(is_figure, row)] for row in rows[:2])
    are_years = len(first) > 1 and all(map(_YEAR.fullmatch, first))
    return are_years and bool(second) and not any(map(_YEAR.fullmatch, second))


def columns_under(row: Row, below: list[Row]) -> list[Row]:
    return [[other[n] for other in below if n < len(other)] for n in range(len(row))]


def _holds_figures(column: Row) -> bool:
    present = [cell for cell in column if not is_missing(cell)]
    return bool(present) and 2 * sum(map(is_figure, present)) >= len(present)
