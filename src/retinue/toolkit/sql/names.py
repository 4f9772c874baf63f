"""The tables and columns that a query's names stand for, as far as its text shows them."""

import re

from retinue.toolkit.sql.schema import Column, SchemaTable

NAME = r'(?:"(?:[^"]|"")++"|\b\w++)'
_SOURCE = re.compile(rf"(?:\bfrom\b|\bjoin\b|,)\s*(?=({NAME})(?:\s+(?:as\s+)?({NAME}))?)", re.I)


class Names:
    """An alias that is used for two tables is ignored."""

    def __init__(self, query: str, tables: list[SchemaTable]) -> None:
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

    def column(self, alias: str | None, name: str) -> tuple[SchemaTable, Column] | None:
        owners = [t for known, t in self._aliases.items() if not alias or known == _bare(alias)]
        return next(((t, column) for t in owners if (column := _column(t, name))), None)

    def identified(self, table: SchemaTable, column: Column) -> str | None:
        """The table whose rows a column names, at the end of a chain of references."""
        for _ in self.tables:  # references may form a circle
            if not column.target:
                break
            if column.target.beside:  # by itself it names no row
                return None
            table = self.tables[_bare(column.target.table)]
            column = _column(table, column.target.column) or column
        return table.name if column.kind == "key" else None


def _column(table: SchemaTable, name: str) -> Column | None:
    return next((column for column in table.columns if _bare(column.name) == _bare(name)), None)


def _bare(name: str) -> str:
    return name.strip('"').lower()
