"""Writing rows to a file, in the format that its suffix names."""

import csv
import json
import math
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from retinue.core.errors import InputError
from retinue.toolkit.tables.grid import as_text, distinct_names
from retinue.toolkit.tables.reading import require_data_extra

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_PACKAGES = {".parquet": "duckdb", ".xlsx": "openpyxl"}
_SUFFIXES = (*_SEPARATORS, ".jsonl", ".ndjson", *_PACKAGES)
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_NEGATIVE = re.compile(r"-\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?%?")

Rows = Sequence[Sequence[Any]]


def check_writable(path: Path) -> None:
    """Raises `InputError` if rows cannot be written there, or `ConfigError` for a missing extra."""
    suffix, folder = path.suffix.lower(), Path(os.path.realpath(path)).parent
    if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises in a folder that is closed to us)
        raise InputError(f"Cannot write {path}: it is a folder. Name a file, such as result.csv.")
    if suffix not in _SUFFIXES:
        raise InputError(f"Cannot write {path}: end its name with one of {', '.join(_SUFFIXES)}.")
    if suffix in _PACKAGES:
        require_data_extra(f"Writing {path}", _PACKAGES[suffix])
    try:
        with tempfile.TemporaryDirectory(dir=folder) as trial:
            Path(trial, path.name).touch()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a folder that exists and is writable."
        ) from None


def write_rows(path: Path, columns: Sequence[str], rows: Rows, own_from: int) -> None:
    """Replace the file atomically. It blocks, and raises what `check_writable` raises.

    The columns from `own_from` on hold what a model wrote, which must never run as a formula.
    """
    check_writable(path)
    suffix, target = path.suffix.lower(), path.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".retinue-", dir=target.parent) as folder:
            draft = Path(folder, f"draft{suffix}")
            _write(draft, columns, rows, own_from)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _write(path: Path, columns: Sequence[str], rows: Rows, own_from: int) -> None:
    if path.suffix == ".parquet":
        from retinue.toolkit.tables.parquet import write_parquet

        write_parquet(path, columns, rows)
    elif path.suffix == ".xlsx":
        from retinue.toolkit.tables.workbook_writing import write_workbook

        write_workbook(path, columns, rows)
    else:
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if path.suffix in _SEPARATORS:
                _write_delimited(file, _SEPARATORS[path.suffix], [columns, *rows], own_from)
            else:
                _write_lines(file, columns, rows)


def _write_delimited(file: TextIO, separator: str, rows: Rows, own_from: int) -> None:
    # Excel needs a byte order mark to read UTF-8. ASCII needs none, and scripts trip over one.
    if not all(as_text(cell).isascii() for row in rows for cell in row):
        file.write("\ufeff")
    csv.writer(file, delimiter=separator).writerows(
        [*map(as_text, row[:own_from]), *map(_harmless, row[own_from:])] for row in rows
    )


def _harmless(cell: Any) -> str:
    """A spreadsheet takes a cell that starts with an apostrophe for text."""
    text = as_text(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text


def _write_lines(file: TextIO, columns: Sequence[str], rows: Rows) -> None:
    keys = columns if len(set(columns)) == len(columns) else distinct_names(columns)
    for row in rows:
        record = _finite(dict(zip(keys, row, strict=True)))
        file.write(json.dumps(record, ensure_ascii=False, default=as_text) + "\n")


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are written as text."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
