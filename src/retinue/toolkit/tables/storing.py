"""A grid as a typed table in DuckDB, with what was assumed on the way."""

from dataclasses import dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection

from retinue.toolkit.tables.columns import Field
from retinue.toolkit.tables.conversion import conversions
from retinue.toolkit.tables.delimited import DelimitedRows
from retinue.toolkit.tables.duckdb_setup import quoted
from retinue.toolkit.tables.grid import Grid, distinct_names, texts
from retinue.toolkit.tables.header import Row, find_header
from retinue.toolkit.tables.layout import StagedCells, among, keep_records
from retinue.toolkit.tables.staging import stage
from retinue.toolkit.tables.summary_rows import drop_summaries, labelled_rows
from retinue.toolkit.tables.unlabelled import unlabelled_summaries


@dataclass(frozen=True)
class StoredTable:
    fields: list[Field]
    notes: list[str]
    """What was left out or assumed, with good reason."""
    warnings: list[str]
    """Why any result from it may mislead."""


def store(connection: DuckDBPyConnection, table: str, grid: Grid, scratch: Path) -> StoredTable:
    """Create the table. `scratch` is a file that it may write. Raises `UnreadableTable`."""
    header = find_header(grid)
    written = texts(header.cells)
    width = stage(connection, grid, header, scratch)
    cells = StagedCells(connection, width, 1 if grid.has_header else header.skipped + 1)
    if not grid.has_header:
        keep_records(cells, written)
    names = _names(cells, written)
    mark = "," if isinstance(grid.rows, DelimitedRows) and grid.rows.separator == ";" else "."

    # A label such as "Total" may stand among dates, so the other rows tell what a column holds.
    labelled = labelled_rows(cells)
    columns = conversions(cells, names, mark, f"NOT {among(list(labelled))}")
    dropped = drop_summaries(cells, labelled, columns) if labelled else []
    if len(dropped) < len(labelled):
        columns = conversions(cells, names, mark)

    values = ", ".join(f"{column.expression} AS {quoted(column.field.name)}" for column in columns)
    connection.execute(f"CREATE TABLE {table} AS SELECT {values} FROM cells; DROP TABLE cells")
    fields = [column.field for column in columns]
    cells.warnings += unlabelled_summaries(connection, table, fields, dropped)
    return StoredTable(
        fields,
        grid.notes + header.notes + cells.notes,
        grid.warnings + header.warnings + cells.warnings,
    )


def _names(cells: StagedCells, header: Row) -> dict[int, str]:
    """By place, for the columns that have a name or a value."""
    counts = ", ".join(f"count({column})" for column in cells.columns)
    (filled,) = cells.connection.execute(f"SELECT {counts} FROM cells").fetchall()
    written = [" ".join(cell.split())[:100] for cell in header] + [""] * cells.width
    used = [place for place, count in enumerate(filled) if count or written[place]] or [0]
    return dict(zip(used, distinct_names(written[place] for place in used), strict=True))
