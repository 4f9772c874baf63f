"""A database's tables, columns and keys. Every name here is ready to paste into a query."""

import re
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from retinue.toolkit.sql.words import terms
from retinue.toolkit.tables.duckdb_setup import quoted

_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Target(NamedTuple):
    table: str
    column: str
    beside: tuple[tuple[str, str], ...] = ()
    """For a key of several columns, each other one with what it points at."""


@dataclass
class Column:
    name: str
    kind: str
    """key, number, date, text or blob."""
    target: Target | None = None
    """What a foreign key points at."""


@dataclass
class SchemaTable:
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


def column_of(table: SchemaTable, name: str) -> Column | None:
    wanted = identifier(name).lower()
    return next((column for column in table.columns if column.name.lower() == wanted), None)


def link_by_name(tables: list[SchemaTable]) -> None:
    """Many databases declare no keys, yet `customer_id` plainly points at `customers`.

    So do `customerid` and `billing_customer_id`, and `cust_id` or `cid` if `customers` has it too.
    """
    parents = {_singular(table.own_name): table for table in tables}
    holders: dict[str, list[SchemaTable]] = {}
    for table in tables:
        for column in table.columns:
            holders.setdefault(column.name.lower(), []).append(table)
    for table in tables:
        for column in table.columns:
            if column.target or not (endings := _before_id(column.name)):
                continue
            if parent := next((parents[name] for name in endings if name in parents), None):
                own = ("id", column.name, f"{_singular(parent.own_name)}id")
                key = parent.key or next(filter(None, (_spelled(parent, n) for n in own)), None)
            elif parent := _abbreviated(column.name, endings[0], holders[column.name.lower()]):
                key = _spelled(parent, column.name)
            else:
                continue
            if key and parent is not table:
                key.kind = "key"
                column.target = Target(parent.name, key.name)


def _singular(name: str) -> str:
    return "".join(terms(name))


def _spelled(table: SchemaTable, name: str) -> Column | None:
    return next((c for c in table.columns if _singular(c.name) == _singular(name)), None)


def _before_id(name: str) -> list[str]:
    """What a column may be the id of, longest first."""
    *words, last = terms(name) or [""]
    if last == "id":
        return ["".join(words[start:]) for start in range(len(words))]
    if words or not last.endswith("id"):
        return []
    return [last[start:-2] for start in range(max(len(last) - 5, 1))]


def _abbreviated(column: str, short: str, tables: list[SchemaTable]) -> SchemaTable | None:
    """Of `orders` and `order_lines`, `o` stands for the first. With `offers`, it is unclear."""
    if len(short) > 1 and len(terms(column)) == 1:  # a word such as `paid`
        return None
    fitting = {name: t for t in tables if (name := _singular(t.own_name)).startswith(short)}
    shortest = min(fitting, key=len, default=None)
    if shortest is None or not all(name.startswith(shortest) for name in fitting):
        return None
    table = fitting[shortest]
    return (
        table if (table.key or _spelled(table, "id")) in (None, _spelled(table, column)) else None
    )
