"""Parquet files, read and written as Python values."""

import json
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import duckdb

from retinue.core.text import one_line
from retinue.toolkit.tables.duckdb_setup import connect, literal, quoted
from retinue.toolkit.tables.grid import Grid, UnreadableTable, as_text, check_size, distinct_names

_ZONED = "TIMESTAMP WITH TIME ZONE"
_TYPES: dict[type, str] = {
    str: "VARCHAR",
    bool: "BOOLEAN",
    float: "DOUBLE",
    bytes: "BLOB",
    date: "DATE",
    time: "TIME",
    timedelta: "INTERVAL",
    UUID: "UUID",
}
_DECIMAL_DIGITS = 38
_LARGEST_ROW = 1 << 24  # DuckDB's default


def read_parquet(path: Path) -> Grid:
    source = f"read_parquet({literal(str(path))}, hive_partitioning = false)"
    try:
        with connect() as connection:
            connection.execute("SET TimeZone = 'UTC'")
            kinds = {row[0]: row[1] for row in connection.sql(f"DESCRIBE FROM {source}").fetchall()}
            ((count,),) = connection.sql(f"SELECT COUNT(*) FROM {source}").fetchall()
            check_size(count * len(kinds), len(kinds))
            # DuckDB would need pytz to give a time with its zone.
            cells = [f"{quoted(n)}::{k.replace(_ZONED, 'TIMESTAMP')}" for n, k in kinds.items()]
            found = connection.sql(f"SELECT {', '.join(cells)} FROM {source}").fetchall()
    except duckdb.Error as error:
        cause = one_line(str(error).replace(str(path), "the file"), 200)
        raise UnreadableTable(f"it is not a sound Parquet file ({cause})") from error
    rows = list(map(list, found))
    for place, kind in enumerate(kinds.values()):
        for row in rows if kind in (_ZONED, "JSON") else ():
            if (cell := row[place]) is not None:
                row[place] = json.loads(cell) if kind == "JSON" else cell.replace(tzinfo=UTC)
    return Grid([(0, list(kinds)), *enumerate(rows, start=1)], has_header=True)


def write_parquet(path: Path, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Each column takes the one type that fits all its values. It also writes beside `path`."""
    names = distinct_names(columns)
    kinds = [_type_of([row[place] for row in rows]) for place in range(len(names))]
    staged, longest = path.with_name("staged-rows"), _LARGEST_ROW
    with staged.open("wb") as file:  # many times faster than INSERT
        for row in rows:
            record = {
                name: as_text(cell) if kind == "VARCHAR" else cell
                for name, kind, cell in zip(names, kinds, row, strict=True)
                if cell is not None
            }
            line = json.dumps(record, default=as_text, ensure_ascii=False) + "\n"
            longest = max(longest, file.write(line.encode(errors="replace")))
    declared = ", ".join(f"{literal(n)}: {literal(k)}" for n, k in zip(names, kinds, strict=True))
    try:
        with connect() as connection:
            connection.execute(
                f"COPY (FROM read_ndjson({literal(str(staged))}, columns = {{{declared}}}, "
                f"maximum_object_size = {longest}, hive_partitioning = false)) "
                f"TO {literal(str(path))} (FORMAT parquet)"
            )
    except duckdb.Error as error:
        raise OSError(one_line(str(error), 200)) from error


def _type_of(cells: list[Any]) -> str:
    values = [cell for cell in cells if cell is not None]
    kinds = set(map(type, values))
    if kinds == {int}:
        return "BIGINT" if all(abs(value) < 1 << 63 for value in values) else "VARCHAR"
    if kinds == {int, float} and all(abs(v) <= 1 << 53 for v in values if isinstance(v, int)):
        return "DOUBLE"
    if kinds == {Decimal} and all(value.is_finite() for value in values):
        scale = max(0, *(-value.as_tuple().exponent for value in values))
        fits = max(0, *(value.adjusted() for value in values)) + scale < _DECIMAL_DIGITS
        return f"DECIMAL({_DECIMAL_DIGITS}, {scale})" if fits else "VARCHAR"
    if values and all(isinstance(value, datetime) for value in values):
        zoned = {value.tzinfo is not None for value in values}
        return "VARCHAR" if len(zoned) > 1 else _ZONED if zoned.pop() else "TIMESTAMP"
    if kinds & {list, dict}:
        return _nested_type(values, kinds)
    return _TYPES.get(kinds.pop(), "VARCHAR") if len(kinds) == 1 else "VARCHAR"


def _nested_type(values: list[Any], kinds: set[type]) -> str:
    """A list or a struct where all the values have one shape, and JSON where they do not."""

    def inner(cells: list[Any]) -> str:
        kind = _type_of(cells)
        is_mixed = kind == "VARCHAR" and not all(isinstance(c, str | None) for c in cells)
        return "JSON" if is_mixed else kind

    if kinds == {list}:
        kind = f"{inner([item for value in values for item in value])}[]"
    elif kinds == {dict} and len({tuple(value) for value in values}) == 1:
        keys = list(values[0])
        if not keys or keys != distinct_names(map(str, keys)):
            return "JSON"
        fields = (f"{quoted(key)} {inner([value[key] for value in values])}" for key in keys)
        kind = f"STRUCT({', '.join(fields)})"
    else:
        return "JSON"
    return "JSON" if "JSON" in kind else kind
