"""DuckDB over the loaded files, with no way to reach any other file or the network."""

import json
import re
import threading
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from retinue.core.text import one_line
from retinue.toolkit.sql.database import READ_ONLY, TOO_MUCH_MEMORY, Database, QueryError, Rows
from retinue.toolkit.sql.loaded import Loaded
from retinue.toolkit.sql.schema import Column, SchemaTable, declared_kind, identifier, link_by_name
from retinue.toolkit.tables import duckdb_setup
from retinue.toolkit.tables.duckdb_setup import literal, quoted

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
    r"Table with name (.+?) does not exist": r"no such table: \1",
    r'(?:Referenced column|does not have a column named) "(.+?)"': r"no such column: \1",
    r"Out of Memory|bad_alloc": TOO_MUCH_MEMORY,
    r"Permission Error": "Only the listed tables can be read",
}


class Duck(Database):
    dialect = "DuckDB"

    def __init__(self, tables: Mapping[str, Loaded], abandoned: threading.Event) -> None:
        self._tables = tables
        super().__init__(duckdb_setup.settings(), duckdb_setup.MEGABYTES, abandoned)

    def execute(self, query: str, *values: object) -> Rows:
        if asked := _TABLE_INFO.fullmatch(query):
            query = f"SELECT column_name, column_type FROM (DESCRIBE {asked[1]})"
        self._check(query)
        return super().execute(query, *values)

    def tables(self) -> list[SchemaTable]:
        tables = [
            SchemaTable(
                _name(name), name, "main", [Column(_name(c), _kind(t)) for c, t in table.columns]
            )
            for name, table in self._tables.items()
        ]
        link_by_name(tables)
        return tables

    def _prepare(self) -> None:
        super().execute(";".join([*self._attachments(), _LOCK]))

    def _attachments(self) -> Iterator[str]:
        paths = dict.fromkeys(table.store.path for table in self._tables.values())
        catalogs = {path: f'"file {number}"' for number, path in enumerate(paths)}
        for path, catalog in catalogs.items():
            yield f"ATTACH {literal(str(path))} AS {catalog} (READ_ONLY)"
        for name, table in self._tables.items():
            source = f"{catalogs[table.store.path]}.{table.stored_as}"
            yield f"CREATE VIEW {quoted(name)} AS FROM {source}"

    def _check(self, query: str) -> None:
        """DuckDB gives the syntax tree of nothing but a SELECT."""
        ((written,),) = super().execute(f"SELECT json_serialize_sql({literal(query)})")
        try:
            tree = json.loads(written)
            refused = set(_table_functions(tree)) - _TABLE_FUNCTIONS
        except RecursionError:
            raise QueryError("The query is nested too deeply") from None
        if tree["error"]:
            raise QueryError(tree["error_message"] if tree["error_type"] == "parser" else READ_ONLY)
        if len(tree["statements"]) != 1:
            raise QueryError("You can only execute one statement at a time")
        if refused:
            raise QueryError(f"Only the listed tables can be read, and not {min(refused)}()")

    def _reword(self, error: str) -> str:
        message = error.partition("\n\nLINE ")[0]
        for pattern, words in _IN_SQLITE_WORDS.items():
            if found := re.search(pattern, message):
                return found.expand(words)
        return one_line(message, 500)


def _table_functions(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node.get("type") == "TABLE_FUNCTION":
            yield node["function"].get("function_name", "").lower()
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _table_functions(child)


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
    with duckdb_setup.connect() as connection:
        return {word for (word,) in connection.execute(query).fetchall()}
