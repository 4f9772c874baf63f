"""The cells of an Excel workbook. Formulas give their saved results; nothing is run."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from typing import Any

from retinue.toolkit.tables import grid as limits
from retinue.toolkit.tables.grid import Grid, NumberedRow, UnreadableTable, check_size, too_big

XLSX = b"PK\x03\x04"
XLS = b"\xd0\xcf\x11\xe0"

_FORMULA_WITHOUT_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")

_Sheet = tuple[str, bool, Iterable[list[Any]]]
"""Its name, whether it is hidden, and its rows."""


def read_workbook(content: bytes) -> list[Grid]:
    """Its sheets that are not empty, with the hidden ones last."""
    try:
        if content.startswith(XLS):
            return _grids(list(_xls_sheets(content)))
        unsaved = _inspect(content)
        grids = _grids(list(_xlsx_sheets(content)))
    except UnreadableTable:
        raise
    except Exception as error:  # a damaged workbook can fail anywhere in the libraries
        raise UnreadableTable(
            f"it is not a sound workbook, or has a password ({error}). Save it as plain .xlsx"
        ) from error
    for grid in grids if unsaved else ():
        grid.warnings.append("formulas with no saved result are empty. Save the file in Excel")
    return grids


def _grids(sheets: list[_Sheet]) -> list[Grid]:
    if len(sheets) > limits.MOST_SHEETS:
        raise too_big(f"{limits.MOST_SHEETS} sheets")
    grids, cells = [], 0
    for name, is_hidden, source in sorted(sheets, key=lambda sheet: sheet[1]):
        rows: list[NumberedRow] = []
        for number, row in enumerate(source, start=1):
            check_size(cells := cells + (len(row) or 1))
            rows.append((number, row))
        if any(any(limits.texts(row)) for _, row in rows):
            grids.append(Grid(rows, name, notes=["the sheet is hidden"] if is_hidden else []))
    return grids


def _xlsx_sheets(content: bytes) -> Iterator[_Sheet]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def value(cell: Any) -> Any:
        if isinstance(cell.value, str):
            return unescape(cell.value)  # Excel writes a carriage return as _x000D_
        return None if cell.value is None else _as_shown(cell.value, cell.number_format)

    book: Any = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs save a wrong size
        rows = (list(map(value, row)) for row in sheet.iter_rows())
        yield sheet.title, sheet.sheet_state != "visible", rows


def _xls_sheets(content: bytes) -> Iterator[_Sheet]:
    import xlrd
    from openpyxl.styles.numbers import is_timedelta_format

    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if not isinstance(number := cell.value, float):
            return cell.value or None
        shown = book.format_map[book.xf_list[cell.xf_index].format_key].format_str or ""
        if cell.ctype != xlrd.XL_CELL_DATE:
            return _as_shown(int(number) if number.is_integer() else number, shown)
        if is_timedelta_format(shown):
            return timedelta(seconds=round(number * 86_400, 3))
        moment = xlrd.xldate_as_datetime(number, book.datemode)
        return moment.time() if number < 1 else _as_shown(moment, shown)

    for sheet in book.sheets():
        yield sheet.name, bool(sheet.visibility), (list(map(value, r)) for r in sheet.get_rows())


def _as_shown(value: Any, number_format: str) -> Any:
    """Excel stores a code with its zeros as a number, and a day as its midnight."""
    if type(value) is int and re.fullmatch("00+", number_format):
        return str(value).zfill(len(number_format))
    if isinstance(value, datetime) and value.time() == time() and "h" not in number_format.lower():
        return value.date()
    return value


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
