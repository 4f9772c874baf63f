"""Tell a model how to mend a query that failed or found nothing."""

import difflib
import re
from collections.abc import Iterator

from retinue.core.errors import Mistake, choices
from retinue.toolkit.sql import database as limits
from retinue.toolkit.sql.database import READ_ONLY, Database, QueryError
from retinue.toolkit.sql.joins import joined
from retinue.toolkit.sql.names import NAME, Names
from retinue.toolkit.sql.schema import SchemaTable, column_of
from retinue.toolkit.sql.values import read_values
from retinue.toolkit.tables.duckdb_setup import literal

_ADVICE_SECONDS = 2.0
_WARNINGS = 8
_COMPARISON = re.compile(rf"(?:({NAME})\.)?({NAME})\s*=\s*'((?:[^']|'')+)'")


def explain_error(database: Database, query: str, error: Exception) -> str:
    message = str(error).rstrip(".")
    if message == "interrupted":
        return (
            f"The query was stopped at the limit of {limits.SECONDS:g} seconds. "
            "Check that every join has a condition, or filter more."
        )
    if re.search("not authorized|authorization denied|readonly|may not be modified", message):
        return f"{READ_ONLY}."
    database.allow(_ADVICE_SECONDS)
    problem, _, name = message.partition(": ")
    if problem == "no such table":
        known = choices(name, [table.name for table in database.tables()])
        unread = [f"{remark.text}." for remark in database.remarks if not remark.table]
        return " ".join([f"{message}. {known}", *unread[:4]])
    if problem == "ambiguous column name":
        owners = [t.name for t in _used(query, database.tables()) if column_of(t, name)]
        spelled = " or ".join(f"{owner}.{name}" for owner in owners[:4]) or f"TABLE.{name}"
        return f"{message}. Wherever it stands alone, write {spelled}."
    if problem == "no such column":
        return f"{message}. {_about_column(name.rpartition('.')[2], query, database.tables())}"
    return f"{message}."


def explain_nothing(database: Database, query: str) -> Iterator[str]:
    """Name each text that the query compares a column with, and that the column never holds.

    Raises `Mistake` if the query would find something with that text in another case.
    """
    comparisons = _COMPARISON.findall(query)[:4]
    database.allow(_ADVICE_SECONDS)
    tables = _used(query, database.tables()) if comparisons else []
    names = Names(query, tables)
    for alias, name, quoted in comparisons:
        wanted = quoted.replace("''", "'")
        held = {
            table.name: read_values(database, table, column)
            for table in tables
            if (column := column_of(table, name.strip('"')))
        }
        holders = [table for table, values in held.items() if wanted in values]
        meant = names.column(alias, name) if alias else None
        if holders and meant and meant[0].name not in holders:
            yield f"{literal(wanted)} is no {name} of {meant[0].name}, but one of {holders[0]}."
        elif not holders and (values := [value for some in held.values() for value in some]):
            lowered = {value.lower(): value for value in values[:5000]}
            if spelled := lowered.get(wanted.lower()):
                if not _finds_something(database, query.replace(literal(wanted), literal(spelled))):
                    continue
                raise Mistake(
                    f"{literal(wanted)} is spelled {literal(spelled)} in {name}. "
                    "Run the query again with that spelling."
                )
            nearest = difflib.get_close_matches(wanted.lower(), lowered, n=5, cutoff=0)
            listed = ", ".join(literal(lowered[value]) for value in nearest)
            yield f"Found no {name} {literal(wanted)}. The nearest: {listed}."


def warnings(database: Database, query: str) -> list[str]:
    """The doubts about how a file was read that bear on this query."""
    everything = re.search(r"(?:select|distinct|[,.])\s*\*|^\s*(?:from|summarize)", query, re.I)
    return [
        remark.text
        for remark in database.remarks
        if remark.warns
        and _names(query, remark.table)
        and (everything or not remark.column or _names(query, remark.column))
    ][:_WARNINGS]


def _finds_something(database: Database, query: str) -> bool:
    try:
        return tuple(next(iter(database.execute(query)), ())) not in ((), (0,), (None,))
    except QueryError:  # out of time
        return False


def _about_column(name: str, query: str, tables: list[SchemaTable]) -> str:
    columns = [(table.name, column.name) for table in tables for column in table.columns]
    owners = [table for table, column in columns if column.strip('"').lower() == name.lower()]
    if owners:
        advice = [f"{name} is a column of {', '.join(owners[:8])}."]
    else:
        near = difflib.get_close_matches(name, {column for _, column in columns})
        paths = [
            f"{table}.{column}" for best in near for table, column in columns if column == best
        ]
        advice = [f"The nearest: {', '.join(paths[:5])}."] if paths else []
    used = _used(query, tables)[:4]
    advice += [f"{t.name} has {', '.join(c.name for c in t.columns[:40])}." for t in used]
    lacking = [table for table in tables if [table.name] == owners and table not in used]
    if clause := joined([*used, *lacking], tables)[1]:
        advice.append(f"These tables join so: {clause}")
    return " ".join(advice)


def _used(query: str, tables: list[SchemaTable]) -> list[SchemaTable]:
    return [table for table in tables if _names(query, table.own_name)]


def _names(query: str, name: str) -> bool:
    written = re.escape(name.replace('"', '""'))
    return re.search(rf"(?<!\w){written}(?!\w)", query, re.IGNORECASE) is not None
