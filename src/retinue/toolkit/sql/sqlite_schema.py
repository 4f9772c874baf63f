"""The tables, columns and keys that SQLite files declare."""

from itertools import groupby

from retinue.toolkit.sql.database import Database, QueryError
from retinue.toolkit.sql.schema import (
    Column,
    SchemaTable,
    Target,
    column_of,
    declared_kind,
    identifier,
    link_by_name,
)


def read_tables(database: Database, schemas: list[str]) -> list[SchemaTable]:
    tables: list[SchemaTable] = []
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


def _read_table(database: Database, schema: str, name: str) -> SchemaTable:
    path = identifier(name) if schema == "main" else f"{identifier(schema)}.{identifier(name)}"
    rows = database.execute(
        "SELECT name, type, pk FROM pragma_table_xinfo(?, ?) WHERE hidden != 1", name, schema
    )
    columns = [
        Column(identifier(column), "key" if key else declared_kind(declared))
        for column, declared, key in rows
    ]
    return SchemaTable(path, name, schema, columns)


def _link_declared(database: Database, table: SchemaTable, tables: dict[str, SchemaTable]) -> None:
    links = database.execute(
        'SELECT id, "table", "from", coalesce("to", '
        '(SELECT name FROM pragma_table_info("table", ?) WHERE pk = seq + 1)) '
        "FROM pragma_foreign_key_list(?, ?) ORDER BY id, seq",
        table.schema,
        table.own_name,
        table.schema,
    )
    for (_, parent_name), rows in groupby(links, lambda row: row[:2]):
        if not (parent := tables.get(parent_name.lower())):
            continue
        found = [(column_of(table, own), column_of(parent, key or "")) for *_, own, key in rows]
        pairs = [(column, key) for column, key in found if column and key]
        for column, key in pairs if len(pairs) == len(found) else ():
            beside = tuple((c.name, k.name) for c, k in pairs if c is not column)
            column.target = Target(parent.name, key.name, beside)
