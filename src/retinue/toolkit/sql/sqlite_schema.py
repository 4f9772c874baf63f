"""The tables, columns and keys that SQLite files declare."""

import sqlite3
from contextlib import suppress

from retinue.toolkit.sql.schema import (
    Column,
    Table,
    column_of,
    declared_kind,
    identifier,
    link_by_name,
)


def read_tables(connection: sqlite3.Connection, schemas: list[str]) -> list[Table]:
    tables: list[Table] = []
    for schema in schemas:
        names = connection.execute(
            f"SELECT name FROM {identifier(schema)}.sqlite_master "
            "WHERE type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_'"
        ).fetchall()
        found = {}
        for (name,) in names:
            with suppress(sqlite3.OperationalError):  # a broken view, or a module we lack
                found[name.lower()] = _read_table(connection, schema, name)
        for table in found.values():
            _link_declared(connection, table, found)
        link_by_name(list(found.values()))
        tables += found.values()
    return tables


def _read_table(connection: sqlite3.Connection, schema: str, name: str) -> Table:
    path = identifier(name) if schema == "main" else f"{identifier(schema)}.{identifier(name)}"
    rows = connection.execute(
        "SELECT name, type, pk FROM pragma_table_xinfo(?, ?) WHERE hidden != 1", (name, schema)
    ).fetchall()
    columns = [
        Column(identifier(column), "key" if key else declared_kind(declared))
        for column, declared, key in rows
    ]
    return Table(path, name, schema, columns)


def _link_declared(connection: sqlite3.Connection, table: Table, tables: dict[str, Table]) -> None:
    links = connection.execute(
        'SELECT "from", "table", "to" FROM pragma_foreign_key_list(?, ?)',
        (table.own_name, table.schema),
    ).fetchall()
    for source, parent_name, target in links:
        parent = tables.get(parent_name.lower())
        column = column_of(table, source)
        if parent and column and (key := column_of(parent, target) if target else parent.key):
            column.target = f"{parent.name}.{key.name}"
