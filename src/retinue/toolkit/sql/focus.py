"""The tables and columns that a request mentions.

Shown only a whole schema, a small model joins every table, and by columns that do not match.
"""

from retinue.toolkit.sql.joins import joined
from retinue.toolkit.sql.schema import SchemaTable
from retinue.toolkit.sql.words import terms

_FEW_TABLES = 4
_MOST_COLUMNS = 8


def focus_lines(
    words: set[str], with_values: set[str], tables: list[SchemaTable], definitions: dict[str, str]
) -> list[str]:
    """`with_values` names the tables that hold values which the request mentions."""
    things = [table for table in tables if not all(column.target for column in table.columns)]
    named = [table for table in things if {*terms(table.own_name)} <= words]
    columns = _columns(words - {term for table in named for term in terms(table.own_name)}, tables)
    names = {table.name for table in named} | with_values | {table for table, _ in columns}
    if not 0 < len(names) <= _FEW_TABLES:
        return []
    wanted = [table for table in tables if table.name in names]
    if len(wanted) == 1 and with_values and not named and not columns:
        wanted += _dependents(wanted[0], things)
    needed, clause = joined(wanted, tables)
    lines = []
    if len(tables) > _FEW_TABLES:
        lines += ["The request mentions these, and may need others:"]
        lines += [definitions.get(table.name, table.name) for table in needed]
        if listed := ", ".join(map(".".join, columns[:_MOST_COLUMNS])):
            lines.append(f"Columns that it mentions: {listed}")
    return [*lines, f"If it needs a join: {clause}"] if clause else lines


def _dependents(table: SchemaTable, tables: list[SchemaTable]) -> list[SchemaTable]:
    """The line of tables that belong to it, one to the next, such as orders and their items.

    A request that gives only a value asks about something else, in words that no table has.
    """
    line = [table]
    while len(line) < _FEW_TABLES - 1:
        children = [
            other
            for other in tables
            if other not in line
            and any(c.target and c.target.table == line[-1].name for c in other.columns)
        ]
        if len(children) != 1:
            break
        line += children
    return line[1:]


def _columns(words: set[str], tables: list[SchemaTable]) -> list[tuple[str, str]]:
    """Those with a word in their name that no other table's columns have."""
    found: dict[str, list[tuple[str, str]]] = {}
    for table in tables:
        for column in table.columns:
            for word in sorted(words.intersection(() if column.target else terms(column.name))):
                found.setdefault(word, []).append((table.name, column.name))
    telling = (pairs for pairs in found.values() if len({table for table, _ in pairs}) == 1)
    return list(dict.fromkeys(pair for pairs in telling for pair in pairs))
