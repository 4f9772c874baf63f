"""Refuse a query that would run, but whose use of ids can only give a wrong answer."""

import re
from collections.abc import Iterator

from retinue.core.errors import Mistake
from retinue.toolkit.sql.database import Database
from retinue.toolkit.sql.joins import joined
from retinue.toolkit.sql.schema import Column, Table

_NAME = r'(?:"(?:[^"]|"")++"|\b\w++)'
_SOURCE = re.compile(rf"(?:\bfrom\b|\bjoin\b|,)\s*(?=({_NAME})(?:\s+(?:as\s+)?({_NAME}))?)", re.I)
_EQUALITY = re.compile(rf"({_NAME})\.({_NAME})\s*=\s*({_NAME})\.({_NAME})")
_SUM = re.compile(rf"\bsum\((?:({_NAME})\.)?({_NAME})\)", re.I)


def check(database: Database, query: str) -> None:
    if not (_EQUALITY.search(query) or _SUM.search(query)):
        return
    names = _Names(query, database.tables())
    if problem := next(_wrong_joins(query, names), None) or next(_sums_of_ids(query, names), None):
        # Some keys are guessed from names, so there must be a way past.
        raise Mistake(f"Not run: {problem} (If you did mean it, put the column in parentheses.)")


class _Names:
    """What the names in a query stand for. An alias that is used for two tables is ignored."""

    def __init__(self, query: str, tables: list[Table]) -> None:
        self.tables = {_bare(table.name): table for table in tables}
        meanings: dict[str, set[str]] = {}
        for name, alias in _SOURCE.findall(query):
            for written in (name, alias) if alias else (name,):
                meanings.setdefault(_bare(written), set()).add(_bare(name))
        self._aliases = {
            alias: self.tables[name]
            for alias, (name, *others) in meanings.items()
            if name in self.tables and not others
        }

    def column(self, alias: str | None, name: str) -> tuple[Table, Column] | None:
        owners = [t for known, t in self._aliases.items() if not alias or known == _bare(alias)]
        return next(((t, column) for t in owners if (column := _column(t, name))), None)

    def identified(self, table: Table, column: Column) -> str | None:
        """The table whose rows a column names, at the end of a chain of references."""
        for _ in self.tables:  # references may form a circle
            if not column.target:
                break
            table = self.tables[_bare(column.target.table)]
            column = _column(table, column.target.column) or column
        return table.name if column.kind == "key" else None


def _wrong_joins(query: str, names: _Names) -> Iterator[str]:
    for found in _EQUALITY.finditer(query):
        left, right = names.column(found[1], found[2]), names.column(found[3], found[4])
        if not (left and right and (left[1].target or right[1].target)):
            continue
        one, other = names.identified(*left), names.identified(*right)
        if one and other and one != other:
            _, clause = joined([left[0], right[0]], [*names.tables.values()])
            way = f" These tables join so: {clause}" if clause else ""
            yield f"{found[0]} compares an id of {one} with an id of {other}.{way}"


def _sums_of_ids(query: str, names: _Names) -> Iterator[str]:
    for found in _SUM.finditer(query):
        table, column = names.column(found[1], found[2]) or (None, None)
        if table and column and (column.target or column is table.key):
            yield f"{found[0]} adds up ids. To count rows, use COUNT."


def _column(table: Table, name: str) -> Column | None:
    return next((column for column in table.columns if _bare(column.name) == _bare(name)), None)


def _bare(name: str) -> str:
    return name.strip('"').lower()
