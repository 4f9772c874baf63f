"""A table's rows exactly as they were saved, for running an agent over each."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from retinue.core.errors import ConfigError, InputError
from retinue.core.text import count
from retinue.toolkit.tables.alignment import misplaced_cells
from retinue.toolkit.tables.delimited import DelimitedRows
from retinue.toolkit.tables.grid import (
    Grid,
    UnreadableTable,
    as_text,
    check_size,
    distinct_names,
    texts,
    too_big,
)
from retinue.toolkit.tables.header import find_header
from retinue.toolkit.tables.reading import read_grids

MOST_ROWS = 1_000_000
MOST_MEGABYTES = 200


@dataclass(frozen=True)
class Table:
    columns: list[str]
    """As they were written, even if empty or repeated."""
    rows: list[list[Any]]
    """Each is as long as `columns`."""
    notes: list[str]
    """Sentences that tell the user what was assumed or left out."""


def read_rows(path: Path, name: str | None = None) -> Table:
    """Every row under the header of the file's first table. It blocks.

    `name` gives the suffix, if `path` lacks it. Raises `InputError` with the cause and the fix.
    """
    name = name or str(path)
    try:
        grid, *others = read_grids(path, name, MOST_MEGABYTES)
        columns, rows, notes = _contents(grid)
    except UnreadableTable as error:
        raise InputError(f"Cannot read {name}: {error}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    except ConfigError as error:
        raise InputError(str(error)) from None
    if others:
        notes.append(f"the sheet {grid.name!r} was read, and not {count(len(others), 'other')}")
    return Table(columns, rows, [f"{name}: {note}." for note in notes])


def _contents(grid: Grid) -> tuple[list[str], list[list[Any]], list[str]]:
    header = find_header(grid)
    # An empty line is no row, but a row of empty cells is one, unless only such rows follow it.
    lines = (cells for _, cells in islice(grid.rows, header.skipped, None) if cells)
    is_narrow = len(header.cells) == 1
    body = (cells for cells in lines if is_narrow or len(cells) > 1 or any(texts(cells)))
    rows = list(islice(body, MOST_ROWS + 1))
    if len(rows) > MOST_ROWS:
        raise too_big(f"{MOST_ROWS:,} rows")
    while rows and not grid.has_header and not any(texts(rows[-1])):
        rows.pop()
    notes = grid.notes + grid.warnings + header.notes + header.warnings
    notes += misplaced_cells(grid, header)
    columns = [as_text(cell) for cell in header.cells]
    widths = (len(row) for row in rows if any(texts(row[len(columns) :])))
    columns += [""] * (max(widths, default=0) - len(columns))
    check_size(len(rows) * len(columns), len(columns))
    gap = "" if isinstance(grid.rows, DelimitedRows) else None
    for row in rows:
        row[len(columns) :] = [gap] * (len(columns) - len(row))
    return columns if any(header.cells) else distinct_names(columns), rows, notes
