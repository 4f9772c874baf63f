"""The way from one table to another, by their keys."""

from collections import deque
from itertools import pairwise

from retinue.toolkit.sql.schema import SchemaTable

_OWN = ("id", "name", "title", "description", "notes", "status", "type")
"""Columns that many tables have, each with a meaning of its own."""


def joined(wanted: list[SchemaTable], tables: list[SchemaTable]) -> tuple[list[SchemaTable], str]:
    """The wanted tables with those that lie between them, and a FROM clause that joins them.

    The clause is empty if there is only one, or if one cannot be reached.
    """
    by_name = {table.name: table for table in tables}
    links: dict[str, dict[str, str]] = {name: {} for name in by_name}
    for table in tables:
        for column in table.columns:
            if column.target and (parent := column.target.table) != table.name:
                pairs = [(column.name, column.target.column), *column.target.beside]
                condition = " AND ".join(f"{table.name}.{a} = {parent}.{b}" for a, b in pairs)
                links[table.name].setdefault(parent, condition)
                links[parent].setdefault(table.name, condition)
    clauses = {table.name: f"FROM {table.name}" for table in wanted[:1]}
    for table in wanted[1:]:
        if not (way := _way(table.name, clauses, links)):
            for name in clauses:
                if shared := _shared_column(by_name[name], table):
                    links[name][table.name] = f"{name}.{shared} = {table.name}.{shared}"
            way = _way(table.name, clauses, links)
        if not way:
            return wanted, ""
        for here, there in pairwise(way):
            clauses[there] = f"JOIN {there} ON {links[here][there]}"
    clause = " ".join(clauses.values()) if len(clauses) > 1 else ""
    return [by_name[name] for name in clauses], clause


def _shared_column(one: SchemaTable, other: SchemaTable) -> str | None:
    """Tables without keys, such as spreadsheets, tend to join by the one column that both have."""
    theirs = {column.name for column in other.columns if column.kind in ("text", "key")}
    shared = [c.name for c in one.columns if c.name in theirs and c.name.lower() not in _OWN]
    return shared[0] if len(shared) == 1 else None


def _way(goal: str, reached: dict[str, str], links: dict[str, dict[str, str]]) -> list[str]:
    """The shortest, from any of the tables reached so far."""
    ways = {name: [name] for name in reached}
    queue = deque(reached)
    while queue and goal not in ways:
        for there in links[here := queue.popleft()]:
            if there not in ways:
                ways[there] = [*ways[here], there]
                queue.append(there)
    return ways.get(goal, [])
