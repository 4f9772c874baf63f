"""DuckDB over the loaded files, with no way to reach any other file or the network."""

import json
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import duckdb

from retinue.toolkit.sql.database import READ_ONLY, Database, QueryError, Rows
from retinue.toolkit.sql.loaded import Loaded
from retinue.toolkit.sql.schema import (
    Column,
    Table,
    declared_kind,
    identifier,
    link_by_name,
    literal,
    quoted,
)

MEMORY = "1GB"

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "temp_directory": "",  # fail at the memory limit, rather than fill the disk
    "threads": 2,
}
_LOCK = """
    SET python_enable_replacements = false;
    SET TimeZone = 'UTC';
    SET enable_external_access = false;
    SET disabled_filesystems = 'LocalFileSystem';
    SET lock_configuration = true;
"""
# Some of the others change the connection, though they are called from a SELECT.
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest", "json_each", "json_tree"}
_TABLE_INFO = re.compile(r"\s*PRAGMA\s+table_info\s*\((.+)\)[\s;]*", re.IGNORECASE)
_IN_SQLITE_WORDS = {
    r"INTERRUPT": "interrupted",
    r"Table with name (.+?) does not exist": r"no such table: \1",
    r'(?:Referenced column|does not have a column named) "(.+?)"': r"no such column: \1",
    r"Out of Memory": "The query needs more memory than it may have. Filter or aggregate more",
    r"Permission Error": "Only the listed tables can be read",
}


def connect(path: str = ":memory:") -> duckdb.DuckDBPyConnection:
    return duckdb.connect(path, config=_SETTINGS | {"memory_limit": MEMORY})


class Duck(Database):
    dialect = "DuckDB"

    def __init__(self, tables: Mapping[str, Loaded], abandoned: threading.Event) -> None:
        super().__init__(abandoned)
        self._tables = tables
        self._closed = threading.Event()
        self._connection = connect()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        try:
            with _translated():
                self._attach()
                self._connection.execute(_LOCK)
        except QueryError:
            self.close()
            raise

    def execute(self, query: str) -> Rows:
        if asked := _TABLE_INFO.fullmatch(query):
            query = f"SELECT column_name, column_type FROM (DESCRIBE {asked[1]})"
        with _translated():
            self._check(query)
            self._connection.execute(query)
            return Rows([column[0] for column in self._connection.description], self._rows())

    def tables(self) -> list[Table]:
        tables = [
            Table(_name(name), name, "main", [Column(_name(c), _kind(t)) for c, t in table.columns])
            for name, table in self._tables.items()
        ]
        link_by_name(tables)
        return tables

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        self._connection.close()

    def _attach(self) -> None:
        paths = dict.fromkeys(table.store.path for table in self._tables.values())
        catalogs = {path: f'"file {number}"' for number, path in enumerate(paths)}
        for path, catalog in catalogs.items():
            self._connection.execute(f"ATTACH {literal(str(path))} AS {catalog} (READ_ONLY)")
        for name, table in self._tables.items():
            source = f"{catalogs[table.store.path]}.{table.stored_as}"
            self._connection.execute(f"CREATE VIEW {quoted(name)} AS FROM {source}")

    def _check(self, query: str) -> None:
        statements = self._connection.extract_statements(query)
        if len(statements) != 1:
            raise QueryError("You can only execute one statement at a time")
        ((written,),) = self._connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
        tree = json.loads(written)
        if statements[0].type != duckdb.StatementType.SELECT or tree["error"]:
            raise QueryError(READ_ONLY)
        if refused := set(_table_functions(tree)) - _TABLE_FUNCTIONS:
            raise QueryError(f"Only the listed tables can be read, and not {min(refused)}()")

    def _rows(self) -> Iterator[Any]:
        with _translated():
            while (row := self._connection.fetchone()) is not None:
                yield row

    def _watch(self) -> None:
        while not self._closed.wait(0.02):
            if self.expired():
                self._connection.interrupt()


def _table_functions(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node.get("type") == "TABLE_FUNCTION":
            yield node["function"].get("function_name", "").lower()
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _table_functions(child)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except duckdb.InterruptException as error:
        raise QueryError("interrupted") from error
    except (duckdb.Error, ValueError, RecursionError) as error:
        message = str(error).partition("\n\nLINE ")[0]
        for pattern, words in _IN_SQLITE_WORDS.items():
            if found := re.search(pattern, message):
                raise QueryError(found.expand(words)) from error
        raise QueryError(" ".join(message.split())[:500]) from error


def _kind(declared: str) -> str:
    if declared.startswith(("DATE", "TIMESTAMP")):
        return "date"
    return (
        "text" if re.search(r"[\[(].*[A-Z\]]|INTERVAL|BOOL", declared) else declared_kind(declared)
    )


def _name(name: str) -> str:
    return quoted(name) if name.lower() in _reserved() else identifier(name)


@cache
def _reserved() -> set[str]:
    query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
    with connect() as connection:
        return {word for (word,) in connection.execute(query).fetchall()}
