"""Store a file's tables for DuckDB. A path's bytes never change, so each is loaded once."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

import duckdb

from retinue.core.text import one_line
from retinue.toolkit.sql.database import QueryError, Remark
from retinue.toolkit.sql.loaded import DatabaseFile, Loaded
from retinue.toolkit.sql.schema import declared_kind
from retinue.toolkit.tables.delimited import DelimitedRows, is_regular
from retinue.toolkit.tables.duckdb_setup import connect, literal, quoted
from retinue.toolkit.tables.grid import Grid, NotATable, UnreadableTable
from retinue.toolkit.tables.reading import MAYBE_TABLES, read_grids
from retinue.toolkit.tables.storing import store as store_grid

MOST_MEGABYTES = 50
PARQUET_CELLS = 200_000_000
COPIED_CELLS = 5_000_000
_SECONDS = 60


def load(path: Path, suffix: str) -> list[Loaded] | str:
    """The file's tables, or why it has none. Raises `OSError` if they cannot be stored.

    A file whose suffix leaves it open, and which holds something else, has an empty list.
    """
    loaded = _load(path, suffix)
    if not isinstance(loaded, str) and any(table.store.is_gone for table in loaded):
        _load.cache_clear()  # the others went with it
        return _load(path, suffix)
    return loaded


def copy_for_sqlite(tables: tuple[tuple[str, Loaded], ...]) -> tuple[DatabaseFile, list[Remark]]:
    """The same tables in a SQLite file, so that a query can join them with a database's."""
    if _copy_all(tables)[0].is_gone:
        _copy_all.cache_clear()
    return _copy_all(tables)


@lru_cache(maxsize=64)
def _load(path: Path, suffix: str) -> list[Loaded] | str:
    store = DatabaseFile(path.parent)
    try:
        with _writing(store) as connection:
            if suffix == ".parquet":
                return [_from_parquet(connection, store, path)]
            grids = read_grids(path, f"file{suffix}", MOST_MEGABYTES)
            rows = grids[0].rows
            if suffix in MAYBE_TABLES and isinstance(rows, DelimitedRows) and not is_regular(rows):
                return []
            return [_from_grid(connection, store, f"t{n}", grid) for n, grid in enumerate(grids)]
    except duckdb.InterruptException:
        return f"it takes over {_SECONDS} seconds to load"
    except (UnreadableTable, duckdb.Error, UnicodeError) as error:
        if not store.path.parent.exists():  # no fault of the file's, so it must not be cached
            raise FileNotFoundError("its tables were deleted while they loaded") from error
        if isinstance(error, NotATable) and suffix in MAYBE_TABLES:
            return []
        return one_line(str(error).replace(str(path), "the file"), 200)


@lru_cache(maxsize=4)
def _copy_all(tables: tuple[tuple[str, Loaded], ...]) -> tuple[DatabaseFile, list[Remark]]:
    store, remarks = DatabaseFile(tables[0][1].store.contents), []
    try:
        with closing(sqlite3.connect(store.path)) as target, target:
            for name, table in tables:
                try:
                    _copy(table, target, name)
                except (UnreadableTable, sqlite3.Error) as error:
                    remarks.append(Remark(f"Cannot read {name} beside a SQLite database: {error}"))
    except (sqlite3.Error, duckdb.Error) as error:
        raise QueryError(one_line(str(error), 200)) from error
    return store, remarks


@contextmanager
def _writing(store: DatabaseFile) -> Iterator[duckdb.DuckDBPyConnection]:
    with connect(str(store.path)) as connection:
        timer = threading.Timer(_SECONDS, connection.interrupt)
        timer.daemon = True
        timer.start()
        try:
            yield connection
        finally:
            timer.cancel()


def _from_parquet(connection: duckdb.DuckDBPyConnection, store: DatabaseFile, path: Path) -> Loaded:
    source = f"read_parquet({literal(str(path))}, hive_partitioning = false)"
    columns = [row[:2] for row in connection.execute(f"DESCRIBE FROM {source}").fetchall()]
    ((rows,),) = connection.execute(f"SELECT COUNT(*) FROM {source}").fetchall()
    if rows * len(columns) > PARQUET_CELLS:
        raise UnreadableTable(f"it is over the limit of {PARQUET_CELLS:,} cells")
    connection.execute(f"CREATE TABLE t0 AS FROM {source}")
    return Loaded(store, "t0", columns)


def _from_grid(
    connection: duckdb.DuckDBPyConnection, store: DatabaseFile, name: str, grid: Grid
) -> Loaded:
    sheet = store_grid(connection, name, grid, store.path.with_name("rows.csv"))
    columns = [(field.name, field.type) for field in sheet.fields]
    remarks = [Remark(text, warns=True) for text in sheet.warnings]
    remarks += [Remark(f.warning, column=f.name, warns=True) for f in sheet.fields if f.warning]
    remarks += [Remark(text) for text in sheet.notes]
    remarks += [Remark(f"is in {f.unit}", column=f.name) for f in sheet.fields if f.unit]
    return Loaded(store, name, columns, grid.name, remarks)


def _copy(table: Loaded, target: sqlite3.Connection, name: str) -> None:
    columns = [(column, _sqlite_type(declared)) for column, declared in table.columns]
    casts = {"INTEGER": "BIGINT", "REAL": "DOUBLE", "TEXT": "VARCHAR"}
    selection = ", ".join(f"{quoted(column)}::{casts[kind]}" for column, kind in columns)
    with connect() as source:
        source.execute(f"ATTACH {literal(str(table.store.path))} AS file (READ_ONLY)")
        ((count,),) = source.execute(f"SELECT COUNT(*) FROM file.{table.stored_as}").fetchall()
        if count * len(columns) > COPIED_CELLS:
            raise UnreadableTable(f"it has over {COPIED_CELLS:,} cells. Attach it alone")
        target.execute(f"CREATE TABLE {quoted(name)} ({_definitions(columns)})")
        source.execute(f"SELECT {selection} FROM file.{table.stored_as}")
        insert = f"INSERT INTO {quoted(name)} VALUES ({', '.join('?' * len(columns))})"
        while rows := source.fetchmany(10_000):
            target.executemany(insert, rows)


def _sqlite_type(declared: str) -> str:
    if declared in ("BIGINT", "INTEGER", "SMALLINT", "TINYINT", "BOOLEAN"):
        return "INTEGER"
    simple = declared.startswith("DECIMAL") or declared.isalpha()
    number = (
        simple and not declared.endswith(("]", "INTERVAL")) and declared_kind(declared) == "number"
    )
    return "REAL" if number else "TEXT"


def _definitions(columns: list[tuple[str, str]]) -> str:
    return ", ".join(f"{quoted(name)} {kind}" for name, kind in columns)
