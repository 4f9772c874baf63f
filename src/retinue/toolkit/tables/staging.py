"""Putting the rows under a header into DuckDB as text, where they are examined and typed."""

import csv
from itertools import islice
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection, InvalidInputException

from retinue.toolkit.tables.alignment import misplaced_cells
from retinue.toolkit.tables.delimited import DelimitedRows
from retinue.toolkit.tables.duckdb_setup import literal
from retinue.toolkit.tables.grid import Grid, as_text, check_size
from retinue.toolkit.tables.header import Header
from retinue.toolkit.tables.numbers import STORED

MANY_LINES = 1000

_LONGEST_LINE = 2_000_000  # DuckDB's default, in bytes


def stage(connection: DuckDBPyConnection, grid: Grid, header: Header, scratch: Path) -> int:
    """Fill the temporary table `cells`, and give its width. Its columns are c0, c1 and so on.

    Each row of the grid is one of the table, in order. A cell is trimmed, and NULL if empty.
    """
    try:
        width = _as_saved(connection, grid, header, scratch)
        grid.warnings += misplaced_cells(grid, header, are_even=bool(width))
        return width or _rewritten(connection, grid, header, scratch)
    finally:
        scratch.unlink(missing_ok=True)


def _as_saved(connection: DuckDBPyConnection, grid: Grid, header: Header, scratch: Path) -> int:
    """A long text whose every line is a full row needs no rewriting. Any other gives 0."""
    rows, width = grid.rows, len(header.cells)
    if not isinstance(rows, DelimitedRows) or rows.text.count("\n") < MANY_LINES:
        return 0
    # DuckDB trims no tab, and takes a quote after several spaces for text.
    if (rows.separator != "\t" and "\t" in rows.text) or '  "' in rows.text:
        return 0
    check_size(0, width)
    first_line, _ = next(islice(rows, header.skipped, None), (1, []))
    *above, body = rows.text.split("\n", first_line - 1)
    if not above or any("\r" in line.rstrip("\r") for line in above):
        return 0
    body = body.rstrip("\r\n")
    scratch.write_text(body, "utf-8", newline="")
    separator = rows.separator.replace("\0", "\x1f")
    try:
        loaded = _load(connection, scratch, width, f"delim = {literal(separator)}")
    except InvalidInputException:
        return 0
    return width if loaded == body.count("\n") + 1 else 0


def _rewritten(connection: DuckDBPyConnection, grid: Grid, header: Header, scratch: Path) -> int:
    width = max((n for n, cell in enumerate(header.cells, start=1) if as_text(cell)), default=1)
    longest = count = 0
    cell_text = str.strip if isinstance(grid.rows, DelimitedRows) else _typed_text
    with scratch.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        for _, cells in islice(grid.rows, header.skipped, None):
            row = list(map(cell_text, cells)) or [""]
            while len(row) > width and not row[-1]:
                row.pop()
            width, count = max(width, len(row)), count + 1
            longest = max(longest, writer.writerow(row))
    check_size(width * count, width)
    most = max(_LONGEST_LINE, 4 * longest)  # a character takes up to four bytes
    options = f"null_padding = true, parallel = false, max_line_size = {most}"
    _load(connection, scratch, width, f"{options}, buffer_size = {most + 1}, new_line = '\\r\\n'")
    return width


def _typed_text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{STORED}{cell:.15g}"
    is_long_number = type(cell) is int and abs(cell) >= 10**15  # as text, it would be a code
    return f"{STORED}{cell}" if is_long_number else as_text(cell).strip()


def _load(connection: DuckDBPyConnection, file: Path, width: int, options: str) -> int:
    columns = ", ".join(f"c{n}: 'VARCHAR'" for n in range(width))
    trimmed = ", ".join(f"nullif(trim(c{n}), '') AS c{n}" for n in range(width))
    ((count,),) = connection.execute(
        f"CREATE OR REPLACE TEMP TABLE cells AS SELECT {trimmed} FROM read_csv("
        f"{literal(str(file))}, columns = {{{columns}}}, auto_detect = false, header = false, "
        f"""quote = '"', escape = '"', hive_partitioning = false, {options})"""
    ).fetchall()
    return int(count)
