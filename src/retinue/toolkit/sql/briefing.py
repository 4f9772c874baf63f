"""What an agent is told about the databases before its first query. Bounded, however big."""

from collections import Counter

from retinue.toolkit.sql.database import Database, Remark
from retinue.toolkit.sql.focus import focus_lines
from retinue.toolkit.sql.schema import Column, SchemaTable
from retinue.toolkit.sql.values import Match, ValueMatcher, read_values
from retinue.toolkit.sql.words import FILLER, stems, terms
from retinue.toolkit.tables.duckdb_setup import literal

_SCAN_SECONDS = 3.0
_TABLE_CHARACTERS = 3600
_NAME_CHARACTERS = 1000
_COLUMNS = 40
_MENTIONS = 8
_REMARKS = 12
_CATEGORIES = 6
_DIVISION = (
    "Note: SQLite rounds a division of whole numbers down. "
    "For a share or a ratio, write 1.0 * SUM(condition) / COUNT(*) or the like."
)

_Categories = dict[tuple[str, str], list[str]]


def describe(database: Database, request: str) -> str:
    tables = database.tables()
    if not tables:
        return "The attached database has no tables."
    words = set(stems(request)) - FILLER
    relevance = {table.name: _relevance(table, words) for table in tables}
    ranked = sorted(tables, key=lambda table: -relevance[table.name])
    matcher = ValueMatcher(request, tables)
    categories = _scan(database, ranked, matcher)
    mentions = dict(list(matcher.best(relevance).items())[:_MENTIONS])

    shown: dict[str, str] = {}
    room = _TABLE_CHARACTERS
    for table in _by_need(ranked, relevance, mentions):
        line = _table_line(table, categories, words)
        if len(line) <= room or not shown:
            shown[table.name] = line
            room -= len(line)
    # In the database's own order, so that a small one reads the same for every request.
    lines = [f"{database.dialect} tables:", *(shown[t.name] for t in tables if t.name in shown)]
    if others := [table.name for table in ranked if table.name not in shown]:
        lines.append(_others_line(others))
    lines += _remark_lines(database.remarks, [t.own_name for t in ranked if t.name in shown])
    if database.dialect == "SQLite":
        lines.append(_DIVISION)
    lines += focus_lines(words, {found[0].table for found in mentions.values()}, tables, shown)
    if mentions:
        lines.append("Values that match the request:")
        lines += [_mention_line(said, matches) for said, matches in mentions.items()]
    return "\n".join(lines)


def _relevance(table: SchemaTable, words: set[str]) -> float:
    def share(name: str) -> float:
        parts = terms(name)
        return len(words.intersection(parts)) / max(len(parts), 1)

    columns = [share(column.name) for column in table.columns if not column.target]
    return 3 * share(table.own_name) + max(columns, default=0)


def _scan(database: Database, tables: list[SchemaTable], matcher: ValueMatcher) -> _Categories:
    """Show the matcher every text column that time allows; return those with a few set values."""
    database.allow(_SCAN_SECONDS)
    categories = {}
    for table in tables:
        for column in table.columns:
            if column.kind in ("text", "key") and not column.target:
                values = read_values(database, table, column)
                if column.kind in ("text", "key"):
                    matcher.scan(table, column, values)
                if column.kind == "text" and _is_category(values):
                    categories[table.name, column.name] = sorted(values)
    return categories


def _is_category(values: Counter[str]) -> bool:
    few = 1 < len(values) <= _CATEGORIES and values.total() >= 3 * len(values)
    return few and all(len(value) <= 20 for value in values)


def _by_need(
    ranked: list[SchemaTable], relevance: dict[str, float], mentions: dict[str, list[Match]]
) -> list[SchemaTable]:
    """The best matches, the tables that join them, the tables beside them, then the rest."""
    matched = {match.table for matches in mentions.values() for match in matches}
    core = matched | {table.name for table in ranked[:4] if relevance[table.name]}
    links: Counter[str] = Counter()
    for table in ranked:
        for parent in {column.target.table for column in table.columns if column.target}:
            links[table.name] += parent in core
            links[parent] += table.name in core
    return sorted(ranked, key=lambda table: (table.name not in core, -links[table.name]))


def _table_line(table: SchemaTable, categories: _Categories, words: set[str]) -> str:
    def dispensable(column: Column) -> bool:
        return not (column.target or column.kind == "key" or words & set(terms(column.name)))

    kept = sorted(table.columns, key=dispensable)[:_COLUMNS]
    parts = [
        f"{column.name} {_about(column, categories.get((table.name, column.name), []))}"
        for column in table.columns
        if column in kept
    ]
    if hidden := len(table.columns) - len(kept):
        parts.append(f"and {hidden} more")
    return f"CREATE TABLE {table.name} ({', '.join(parts)});"


def _about(column: Column, values: list[str]) -> str:
    """In SQL's own words. A model has taken `id number` for a column named id_number."""
    if column.target:
        table, key, beside = column.target
        if beside:
            return f"REFERENCES {table}({key}) together with {' and '.join(dict(beside))}"
        return f"REFERENCES {table}" if key == column.name else f"REFERENCES {table}({key})"
    if values:
        return f"IN ({', '.join(map(literal, values))})"
    return "KEY" if column.kind == "key" else column.kind.upper()


def _mention_line(said: str, matches: list[Match]) -> str:
    best, *others = (match.condition for match in matches)
    return f"{said}: {best}" + (f" (less likely: {'; '.join(others)})" if others else "")


def _remark_lines(remarks: list[Remark], tables: list[str]) -> list[str]:
    relevant = [remark for remark in remarks if remark.table in ("", *tables)]
    relevant.sort(key=lambda remark: (bool(remark.table), not remark.warns))
    lines = [f"{'Warning' if r.warns else 'Note'}: {r.text}." for r in relevant[:_REMARKS]]
    if more := relevant[_REMARKS:]:
        lines.append(f"Note: {len(more)} more are left out. Results carry their own warnings.")
    return lines


def _others_line(names: list[str]) -> str:
    listed = ", ".join(names)
    if len(listed) > _NAME_CHARACTERS:
        listed = listed[:_NAME_CHARACTERS].rpartition(", ")[0]
        listed += f" and {len(names) - listed.count(', ') - 1} more in sqlite_master"
    return f"Other tables (PRAGMA table_info shows their columns): {listed}"
