"""The cells of an .xlsx workbook. Formulas give their saved results; nothing is run."""

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from retinue.toolkit.tables import sheet as limits
from retinue.toolkit.tables.sheet import Figure, Grid, Row, UnreadableTable, too_big

_FORMULA_WITHOUT_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


def read_workbook(content: bytes) -> list[Grid]:
    from openpyxl import load_workbook

    try:
        unsaved = _inspect(content)
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
        grids = list(_grids(book.worksheets))
    except UnreadableTable:
        raise
    except Exception as error:  # a damaged workbook can fail anywhere in the zip or XML readers
        raise UnreadableTable(f"it is not a sound .xlsx workbook ({error})") from error
    for grid in grids if unsaved else ():
        grid.warnings.append("formulas with no saved result are NULL. Save the file in Excel")
    return grids


def _inspect(content: bytes) -> bool:
    """Refuse a zip bomb, and tell whether any formula was never calculated."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # zipfile gives no more than the size that an entry declares.
        if sum(entry.file_size for entry in archive.infolist()) > limits.MOST_UNPACKED_BYTES:
            raise too_big(f"{limits.MOST_UNPACKED_BYTES >> 20} MB unpacked")
        for entry in archive.infolist():
            if "worksheets/" in entry.filename:
                with archive.open(entry) as part:
                    if _has_bare_formula(part.read(entry.file_size)):
                        return True
    return False


def _has_bare_formula(xml: bytes) -> bool:
    # A formula whose result is empty text looks the same, but for its cell's type.
    return any(
        b't="str"' not in xml[xml.rfind(b"<c ", 0, found.start()) : found.start()]
        for found in _FORMULA_WITHOUT_RESULT.finditer(xml)
    )


def _grids(sheets: list[Any]) -> Iterator[Grid]:
    if len(sheets) > limits.MOST_SHEETS:
        raise too_big(f"{limits.MOST_SHEETS} sheets")
    cells = 0
    for sheet in sorted(sheets, key=lambda sheet: sheet.sheet_state != "visible"):
        sheet.reset_dimensions()  # some programs save a wrong size
        rows: list[Row] = []
        for row in sheet.iter_rows():
            if (cells := cells + len(row) + (not row)) > limits.MOST_CELLS:
                raise too_big(f"{limits.MOST_CELLS:,} cells")
            rows.append([_text(cell) for cell in row])
        notes = [] if sheet.sheet_state == "visible" else ["the sheet is hidden"]
        yield Grid(sheet.title, rows, notes=notes)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value.replace(microsecond=0))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).strip()
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # a code, shown with its zeros
    return Figure(value if isinstance(value, int) else f"{value:.15g}")
