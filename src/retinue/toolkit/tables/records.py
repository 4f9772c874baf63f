"""The rows of a small table whose columns are known by name, as cases and routing files are."""

from pathlib import Path

from retinue.core.errors import ConfigError, InputError
from retinue.core.record_files import MAX_MEGABYTES, read_text
from retinue.toolkit.tables.delimited import DelimitedRows, read_delimited
from retinue.toolkit.tables.grid import Recogniser, UnreadableTable, texts
from retinue.toolkit.tables.reading import read_grids

HEADER_WITHIN = 20  # rows
BINARY_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".parquet")

Record = tuple[int, list[str]]
"""The line at which a row starts, and its cells without the spaces around them."""


def read_records(path: Path, text: str, recognises: Recogniser) -> tuple[list[Record], int]:
    """The rows that are not blank, of `text` or else of the workbook or Parquet file at `path`.

    With them comes the first line that has a stray quote, or 0. Raises `InputError`, whose message
    is meant to follow the file's name.
    """
    try:
        if path.suffix.lower() in BINARY_SUFFIXES:
            grid = read_grids(path, path.name, MAX_MEGABYTES)[0]
        else:
            grid = read_delimited(text, recognises)
        rows = [(line, cells) for line, row in grid.rows if any(cells := texts(row))]
    except (UnreadableTable, ConfigError) as error:
        raise InputError(f"line 1: {str(error).removesuffix('.')}.") from None
    except OSError as error:
        raise InputError(f"which cannot be read: {error.strerror}.") from None
    return rows, grid.rows.stray_quote if isinstance(grid.rows, DelimitedRows) else 0


def refuse_quote(line: int) -> None:
    """These files have no place for a warning, and are small enough to correct."""
    if line:
        raise InputError(f"line {line}: a quote does not enclose its cell. Check its quotes.")


def text_unless_binary(path: Path) -> str:
    """What `read_records` takes as `text`. Raises `InputError`."""
    return "" if path.suffix.lower() in BINARY_SUFFIXES else read_text(path)
