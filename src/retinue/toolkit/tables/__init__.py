"""Reading CSV files and Excel workbooks as people save them. Bytes in, typed columns out."""

from pathlib import PurePosixPath

from retinue.toolkit.tables.columns import read_columns
from retinue.toolkit.tables.layout import find_table
from retinue.toolkit.tables.old_delimited import read_text
from retinue.toolkit.tables.old_workbook import read_workbook
from retinue.toolkit.tables.sheet import MOST_BYTES, Field, Grid, Sheet, UnreadableTable, too_big

__all__ = ["Field", "Sheet", "UnreadableTable", "is_spreadsheet", "read_sheets"]

_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls")
_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


def is_spreadsheet(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _SUFFIXES


def read_sheets(content: bytes) -> list[Sheet]:
    """The tables in a workbook or in delimited text. With none, it raises `UnreadableTable`."""
    if len(content) > MOST_BYTES:
        raise too_big(f"{MOST_BYTES >> 20} MB")
    if content.startswith(_OLD_OFFICE):
        raise UnreadableTable(
            "it is an old .xls workbook, or has a password. Save it as plain .xlsx"
        )
    grids = read_workbook(content) if content.startswith(_ZIP) else [read_text(content)]
    sheets = [_sheet(grid) for grid in grids if any(map(any, grid.rows))]
    if not sheets:
        raise UnreadableTable("it is empty")
    # The first takes the file's name, which a cover page does not deserve.
    return sorted(sheets, key=lambda sheet: len(sheet.fields) < 2 or not sheet.fields[0].values)


def _sheet(grid: Grid) -> Sheet:
    table = find_table(grid)
    fields = read_columns(table.names, table.rows, grid.decimal_mark)
    return Sheet(grid.name, fields, grid.notes + table.notes, grid.warnings + table.warnings)
