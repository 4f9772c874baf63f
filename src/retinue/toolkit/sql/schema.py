"""A database's tables, columns and keys. Every name here is ready to paste into a query."""

import re
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache

from retinue.toolkit.sql.words import terms

_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass
class Column:
    name: str
    kind: str
    """key, number, date, text or blob."""
    target: str | None = None
    """The `table.column` that a foreign key points at."""


@dataclass
class Table:
    name: str
    own_name: str
    """Without its schema, and unquoted."""
    schema: str
    columns: list[Column]

    @property
    def key(self) -> Column | None:
        keys = [column for column in self.columns if column.kind == "key"]
        return keys[0] if len(keys) == 1 else None


@lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    """Quote a name only if it needs it; SQLite itself knows which words it reserves."""
    if re.fullmatch(r"[^\W\d]\w*", name):
        with closing(sqlite3.connect(":memory:")) as probe, suppress(sqlite3.Error):
            if probe.execute(f'SELECT {name} FROM (SELECT 7 AS "{name}")').fetchone() == (7,):
                return name
    return quoted(name)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def declared_kind(declared: str) -> str:
    if re.search("INT|REAL|FLOA|DOUB|NUM|DEC|BOOL|MONEY", declared, re.IGNORECASE):
        return "number"
    return "blob" if "BLOB" in declared.upper() else "text"


def kind_of(sample: list[object]) -> str:
    """What a column really holds: SQLite has no date type, and enforces no other."""
    if sample and all(isinstance(value, int | float) for value in sample):
        return "number"
    if sample and all(isinstance(value, str) and _DATE.match(value) for value in sample):
        return "date"
    return "text"


def column_of(table: Table, name: str) -> Column | None:
    wanted = identifier(name).lower()
    return next((column for column in table.columns if column.name.lower() == wanted), None)


def link_by_name(tables: list[Table]) -> None:
    """Many databases declare no keys, yet `customer_id` plainly points at `customers`."""
    parents = {(*terms(table.own_name), "id"): table for table in tables}
    for table in tables:
        for column in table.columns:
            parent = parents.get(terms(column.name))
            if column.target or not parent or parent is table:
                continue
            if key := parent.key or column_of(parent, "id") or column_of(parent, column.name):
                key.kind = "key"
                column.target = f"{parent.name}.{key.name}"
