"""Rows whose cells may not stand under their own names."""

import re
from collections.abc import Iterator
from itertools import islice

from retinue.toolkit.tables.delimited import DelimitedRows
from retinue.toolkit.tables.figures import is_date, is_figure, is_missing
from retinue.toolkit.tables.grid import Grid, texts
from retinue.toolkit.tables.header import Header, Row, columns_under

_SAMPLE = 200
_SAYS_TEXT = re.compile(r"(?i)note|comment|remark|memo|descri")
# The parts of 1,200.50 or 3,50 on each side of a comma, with any sign and unit.
_START = re.compile(r"\D{0,4}\d{1,3}")
_THOUSANDS = re.compile(r"\d{3}(?:\.\d+)?\D{0,4}")
_ANY_REST = re.compile(r"\d{1,3}(?:\.\d+)?\D{0,4}")
_UNGROUPED = re.compile(r"(?<![.\d])\d{4}")
_ENDS_IN_A_REST = re.compile(r",\d[^,\n]*+$", re.M)


def misplaced_cells(grid: Grid, header: Header, *, are_even: bool = False) -> list[str]:
    """At most one warning. `are_even` says that DuckDB found every line to be a full row."""
    if grid.has_header:
        return []
    names, rows = texts(header.cells), grid.rows
    delimited = rows if isinstance(rows, DelimitedRows) else None
    last = max((n for n, name in enumerate(names, start=1) if name), default=len(names))
    sample = [texts(cells) for _, cells in islice(_body(grid, header), _SAMPLE)]
    columns = columns_under(names, [row for row in sample if len(row) >= last])
    kinds = [_kinds(name, column) for name, column in zip(names, columns, strict=True)]
    has_commas = delimited and delimited.separator == ","
    spare = _spare_columns(names, columns_under(names, sample), len(sample)) if has_commas else {}
    if are_even and delimited and not _may_hide_a_split(delimited.text, len(names), spare):
        return []
    # Some programs end every record with a comma, so only a row that is longer than others tells.
    usual = max(len(names), min(map(len, sample), default=0))
    anywhere = dict.fromkeys(range(1, last), _THOUSANDS) | spare if has_commas else {}
    for number, cells in _body(grid, header):
        if len(cells) > len(names) and any(texts(cells[len(names) :])):
            return [f"row {number} has more cells than the header, so its values may be misplaced"]
        if delimited and len(cells) < last and _may_be_shifted(texts(cells), kinds[:last]):
            return [f"row {number} has fewer cells than the header, so its values may be misplaced"]
        rests = anywhere if len(cells) > usual else spare
        for n, rest in rests.items():
            if n < len(cells) and rest.fullmatch(cells[n]) and _START.fullmatch(cells[n - 1]):
                both = f"{cells[n - 1]},{cells[n]}"
                return [f"{both} in row {number} was read as two cells, but may be one number"]
    return []


def _body(grid: Grid, header: Header) -> Iterator[tuple[int, Row]]:
    return (row for row in islice(grid.rows, header.skipped, None) if row[1])


def _kind(cell: str) -> str:
    return "date" if is_date(cell) else "number" if is_figure(cell) else "text"


def _kinds(name: str, column: Row) -> set[str]:
    """What a column is seen to hold. An empty one may be meant for anything."""
    seen = {_kind(cell) for cell in column if not is_missing(cell)}
    return seen or ({"text"} if _SAYS_TEXT.search(name) else {"date", "number", "text"})


def _may_be_shifted(row: Row, kinds: list[set[str]]) -> bool:
    """Whether a short row may lack a cell before its end. A lone text is a heading or a note."""
    if is_missing(row[-1]) or (len(row) == 1 and not is_figure(row[0])):
        return False
    return any(_kind(row[-1]) in later for later in kinds[len(row) :])


def _spare_columns(names: Row, columns: list[Row], rows: int) -> dict[int, re.Pattern[str]]:
    """Those after numbers that have no numbers of their own, each with what could spill into it."""
    spare = {}
    for n in range(1, len(names)):
        before = [*filter(is_figure, columns[n - 1])]
        if not any(map(_START.fullmatch, before)) or any(map(_UNGROUPED.search, before)):
            continue
        figures = [cell for cell in columns[n] if cell.isdigit() or is_figure(cell)]
        is_for_words = _SAYS_TEXT.search(names[n]) or (names[n - 1] and not names[n])
        rest = _ANY_REST if is_for_words else _THOUSANDS
        if all(map(rest.fullmatch, figures)) and (is_for_words or len(figures) < rows):
            spare[n] = rest
    return spare


def _may_hide_a_split(text: str, width: int, spare: dict[int, re.Pattern[str]]) -> bool:
    """In even rows, a split number fills the last column, or adds a gap that DuckDB drops."""
    if width - 1 in spare and _ENDS_IN_A_REST.search(text):
        return True
    lines = text.count("\n") + (not text.endswith("\n"))
    return text.count(",") > lines * (width - 1) and (
        ",\n" in text or ",\r" in text or text[-1] == ","
    )
