"""The tables, columns and keys that SQLite files declare."""

from retinue.toolkit.sql.database import Database, QueryError
from retinue.toolkit.sql.schema import (
    Column,
    Table,
    Target,
    column_of,
    declared_kind,
    identifier,
    link_by_name,
)


def read_tables(database: Database, schemas: list[str]) -> list[Table]:
    tables: list[Table] = []
    for schema in schemas:
        names = database.execute(
            f"SELECT name FROM {identifier(schema)}.sqlite_master "
            "WHERE type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_'"
        )
        found = {}
        for (name,) in list(names):
            try:
                found[name.lower()] = _read_table(database, schema, name)
            except QueryError:  # a broken view, or a module we lack
                if database.expired():
                    raise
        for table in found.values():
            _link_declared(database, table, found)
        link_by_name(list(found.values()))
        tables += found.values()
    return tables


def _read_table(database: Database, schema: str, name: str) -> Table:
    path = identifier(name) if schema == "main" else f"{identifier(schema)}.{identifier(name)}"
    rows = database.execute(
        "SELECT name, type, pk FROM pragma_table_xinfo(?, ?) WHERE hidden != 1", name, schema
    )
    columns = [
        Column(identifier(column), "key" if key else declared_kind(declared))
        for column, declared, key in rows
    ]
    return Table(path, name, schema, columns)


def _link_declared(database: Database, table: Table, tables: dict[str, Table]) -> None:
    links = database.execute(
        'SELECT "from", "table", "to" FROM pragma_foreign_key_list(?, ?)',
        table.own_name,
        table.schema,
    )
    for source, parent_name, target in links:
        parent = tables.get(parent_name.lower())
        column = column_of(table, source)
        if parent and column and (key := column_of(parent, target) if target else parent.key):
            column.target = Target(parent.name, key.name)
