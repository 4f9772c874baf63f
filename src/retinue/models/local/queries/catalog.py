"""The tables and matching values, read back from the `sql` tool's briefing."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from retinue.models.local.english import terms

_NAME = r'(?:"(?:[^"]|"")*"|\w+)'
PATH = rf"{_NAME}(?:\.{_NAME})+"
TEXT = r"'(?:[^']|'')*'"
_TABLE = re.compile(rf"({_NAME}(?:\.{_NAME})?)\((.*)\)")
_COLUMN = re.compile(rf"({_NAME}) (?:-> ({PATH})|({TEXT}(?:\|{TEXT})*)|(key|number|date|text))")
_CONDITION = re.compile(rf"{PATH} (?:=|LIKE) {TEXT}")


@dataclass(frozen=True)
class Column:
    table: str
    name: str
    kind: str
    """key, link, number, date or text."""
    target: str = ""
    values: tuple[str, ...] = ()
    """All that it holds, as SQL literals, if they are few."""

    @property
    def path(self) -> str:
        return f"{self.table}.{self.name}"


@dataclass(frozen=True)
class Join:
    """A step from a table that the query has to one that it needs."""

    near: Column
    far: Column

    @property
    def multiplies(self) -> bool:
        return self.far.target == self.near.path


class Catalog:
    def __init__(self, briefing: str) -> None:
        self.tables: dict[str, list[Column]] = {}
        self.mentions: dict[str, list[str]] = {}
        """Words of the request, to the conditions that they may mean."""
        schema, _, values = briefing.partition("\nValues that match the request:\n")
        for line in schema.splitlines():
            if (table := _TABLE.fullmatch(line)) and (columns := _columns(table[1], table[2])):
                self.tables[table[1]] = columns
        self._others = [line for line in schema.splitlines() if line.startswith("Other tables (")]
        self.columns = {c.path: c for columns in self.tables.values() for c in columns}
        for line in values.splitlines():
            if known := [found for found in _CONDITION.findall(line) if self.columns_in(found)]:
                self.mentions[re.split(f": {PATH} ", line)[0]] = known

    def outline(self, tables: Iterable[str]) -> str:
        return "\n".join(f"{t}({', '.join(c.name for c in self.tables[t])})" for t in tables)

    def overview(self) -> str:
        count = "" if self._others else f"There are {len(self.tables)} tables:"
        return "\n".join(filter(None, [count, self.outline(self.tables), *self._others]))

    def of_kind(self, *kinds: str) -> list[Column]:
        return [column for column in self.columns.values() if column.kind in kinds]

    def columns_in(self, sql: str) -> list[Column]:
        paths = re.findall(f"{TEXT}|({PATH})", sql)
        return [self.columns[path] for path in paths if path in self.columns]

    def key(self, table: str) -> Column | None:
        keys = [column for column in self.tables[table] if column.kind == "key"]
        return keys[0] if len(keys) == 1 else None

    def counted(self, table: str) -> Column:
        """The column to count for the table's rows."""
        return self.key(table) or self.tables[table][0]

    def label(self, table: str) -> list[Column]:
        """What people call one of the table's rows: its name, in one part or two, or its title."""
        texts = {"".join(terms(c.name)): c for c in self.tables[table] if c.kind == "text"}
        own = "".join(table_terms(table))
        for names in (
            ["firstname", "lastname"],
            *([name] for name in ("name", f"{own}name", "fullname", "title", own)),
            *([name] for name in texts if name.endswith(("name", "title"))),
        ):
            if all(name in texts for name in names):
                return [texts[name] for name in names]
        return []

    def named_in(self, text: str) -> list[str]:
        """The tables that the text names, in its order. "Order items" does not name `orders`."""
        rest = f" {' '.join(terms(text))} "
        places = {}
        for table in sorted(self.tables, key=len, reverse=True):
            words = table_terms(table)
            for name in (" ".join(words), "".join(words)):
                if name and f" {name} " in rest:
                    places[table] = rest.index(f" {name} ")
                    rest = rest.replace(f" {name} ", f" {'-' * len(name)} ")
        return sorted(places, key=places.__getitem__)

    def joins(self, first: str, others: Iterable[str]) -> list[Join] | None:
        """The fewest joins that reach the other tables; None if the keys do not connect them."""
        reached, joins = [first], []
        for table in others:
            route = self._route(reached, table)
            if route is None:
                return None
            joins += route
            reached += [join.far.table for join in route]
        return joins

    def belongs_to(self, table: str, owner: str) -> bool:
        """Whether each of the table's rows points, directly or not, at one row of the other."""
        route = self._route([table], owner)
        return bool(route) and not any(join.multiplies for join in route or ())

    def _route(self, starts: list[str], goal: str) -> list[Join] | None:
        links = [
            (c, self.columns[c.target]) for c in self.of_kind("link") if c.target in self.columns
        ]
        steps = [Join(*link) for link in links] + [Join(*link[::-1]) for link in links]
        routes: dict[str, list[Join]] = {table: [] for table in starts}
        queue = deque(starts)
        while queue and goal not in routes:
            table = queue.popleft()
            for step in steps:
                if step.near.table == table and step.far.table not in routes:
                    routes[step.far.table] = [*routes[table], step]
                    queue.append(step.far.table)
        return routes.get(goal)


def table_terms(table: str) -> list[str]:
    return terms(re.findall(_NAME, table)[-1])


def _columns(table: str, text: str) -> list[Column]:
    return [
        Column(
            table, name, "link" if target else kind or "text", target, (*re.findall(TEXT, values),)
        )
        for name, target, values, kind in _COLUMN.findall(text)
    ]
