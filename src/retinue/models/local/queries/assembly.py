"""Turn a draft into a query: add the joins and the grouping, and show names in place of keys."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from retinue.models.local.english import says
from retinue.models.local.queries.catalog import TEXT, Catalog, Join
from retinue.models.local.queries.question import Question

_SUMMED = r"total|overall|combined|revenue|sales"
_AGGREGATE = re.compile(r"(COUNT|SUM|AVG)\(")


class Unsound(Exception):
    """The draft's measure cannot give a right answer over the tables that it needs."""

    def __init__(self, measure: str) -> None:
        self.measure = measure


@dataclass(frozen=True)
class _Draft:
    shown: list[str]
    measures: list[str]
    tests: list[str]
    group_tests: list[str]
    ranked: bool
    table: str


def assemble(text: str, question: Question) -> str:
    catalog, draft = question.catalog, _parse(text, question)
    used = " ".join(draft.shown + draft.measures + draft.tests + draft.group_tests)
    tables = _unique(column.table for column in catalog.columns_in(used)) or [draft.table]
    joins = catalog.joins(tables[0], tables[1:])
    if joins is None:
        raise Unsound("".join(draft.measures))
    measures = [_checked(measure, tables, catalog) for measure in draft.measures]
    if not joins:
        measures = [_of_rows(measure, tables[0], catalog) for measure in measures]
    aggregated = bool(draft.group_tests) or any(map(_AGGREGATE.match, measures))
    # "How many X have over five Y" counts the groups that pass.
    counts_groups = bool(draft.group_tests) and not draft.shown
    groups = [c.path for c in catalog.columns_in(measures[0])] if counts_groups else draft.shown
    # An unknown value wins no ranking.
    known = _unnamed(draft.shown, catalog) if aggregated else measures
    tests = draft.tests + [f"{item} IS NOT NULL" for item in known if draft.ranked]

    distinct = "DISTINCT " * (
        not measures and not aggregated and _repeats(draft.shown, joins, catalog)
    )
    join = "LEFT JOIN" if any(test.endswith(" IS NULL") for test in tests) else "JOIN"
    clauses = [f"SELECT {distinct}{', '.join(_unique(draft.shown + measures))} FROM {tables[0]}"]
    clauses += [f"{join} {step.far.table} ON {step.far.path} = {step.near.path}" for step in joins]
    if tests:
        clauses.append(f"WHERE {' AND '.join(tests)}")
    if aggregated and groups:
        clauses.append(f"GROUP BY {', '.join(_groups(groups, catalog))}")
    if draft.group_tests:
        clauses.append(f"HAVING {' AND '.join(draft.group_tests)}")
    if draft.ranked:
        clauses.append(_ranking(measures[0], question))
    elif question.plotted:
        clauses.append(f"ORDER BY {_chart_order(draft.shown, measures, catalog)}")
    query = " ".join(clauses)
    return f"SELECT COUNT(*) FROM ({query})" if counts_groups else query


def _parse(text: str, question: Question) -> _Draft:
    text, *order = _split(text.removeprefix("SELECT "), " ORDER BY ")
    text, *where = _split(text, " WHERE ")
    selection, table = _split(text, " FROM ")
    items = _split(selection, ", ")
    tests = _merged(_split(where[0], " AND ")) if where else []
    measures = order or [item for item in items if _AGGREGATE.match(item)]
    # "The largest total" ranks single rows: a column is not grouped by its own sum.
    if order and order[0] == f"SUM({items[0]})":
        measures = items[:1]
    shown = _unique(n for item in items if item not in measures for n in _named(item, question))
    if order:
        shown, measures = _ranked(shown, measures[0], question)
    return _Draft(
        shown=shown,
        measures=measures,
        tests=[test for test in tests if not _AGGREGATE.match(test)],
        group_tests=[test for test in tests if _AGGREGATE.match(test)],
        ranked=bool(order),
        table=table,
    )


def _ranked(shown: list[str], measure: str, question: Question) -> tuple[list[str], list[str]]:
    """Make sure that what is ranked is the subject as a whole."""
    catalog = question.catalog
    column = catalog.columns.get(measure)
    # A category's total is the sum over its rows, not the largest of them.
    category = _unnamed(shown[:1], catalog)
    if category and column and column.kind == "number" and says(question.text, _SUMMED):
        measure = f"SUM({measure})"
    subject = catalog.columns_in(" ".join(shown[:1]))
    if subject and _AGGREGATE.match(measure):
        # Any column but the subject's own would split its group.
        own = [] if category else [c.path for c in catalog.tables[subject[0].table]]
        shown = shown[:1] + [item for item in shown[1:] if item in own]
    return shown, [measure]


def _split(sql: str, separator: str) -> list[str]:
    """Split outside quotes and brackets."""
    pieces, start = [], 0
    for found in re.finditer(rf"""{TEXT}|"[^"]*"|\((?:[^()]|\([^()]*\))*\)|({separator})""", sql):
        if found[1]:
            pieces.append(sql[start : found.start()])
            start = found.end()
    return [*pieces, sql[start:]]


def _unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


def _merged(tests: list[str]) -> list[str]:
    """No column equals two values at once: "in France and Spain" means either."""
    values: dict[str, list[str]] = {}
    others = []
    for test in tests:
        left, *right = _split(test, " = ")
        if right:
            values.setdefault(left, []).extend(right)
        else:
            others.append(test)
    return [
        f"{left} = {right[0]}" if len(right) == 1 else f"{left} IN ({', '.join(right)})"
        for left, right in values.items()
    ] + others


def _named(item: str, question: Question) -> list[str]:
    """A key, or half of a name, becomes the whole name."""
    catalog = question.catalog
    column = catalog.columns.get(item)
    if not column or says(question.text, "ids?"):
        return [item]
    key = catalog.columns.get(column.target, column)
    label = catalog.label(key.table)
    if label and key is not column and key.table == column.table:
        name = " || ' ' || ".join(f"other.{part.name}" for part in label)
        return [f"(SELECT {name} FROM {key.table} AS other WHERE other.{key.name} = {item})"]
    if label and (key.kind == "key" or column in label):
        return [part.path for part in label]
    return [item]


def _checked(measure: str, tables: list[str], catalog: Catalog) -> str:
    """Joins that repeat a table's rows need DISTINCT in a count, and falsify a sum."""
    columns = catalog.columns_in(measure)
    if not columns or not _AGGREGATE.match(measure) or "DISTINCT" in measure:
        return measure
    if not any(join.multiplies for join in catalog.joins(columns[0].table, tables) or []):
        return measure
    if measure.startswith("COUNT"):
        return measure.replace("(", "(DISTINCT ", 1) if columns[0].kind == "key" else measure
    raise Unsound(measure)


def _of_rows(measure: str, table: str, catalog: Catalog) -> str:
    """A table with no key is counted by its first column, which may have gaps."""
    stand_in = not catalog.key(table) and measure == f"COUNT({catalog.counted(table).path})"
    return "COUNT(*)" if stand_in else measure


def _chart_order(shown: list[str], measures: list[str], catalog: Catalog) -> str:
    """Dates and numbers run in their own order, and names from the largest figure down."""
    scale = any(c.kind in ("date", "number") for c in catalog.columns_in(" ".join(shown[:1])))
    return "1" if scale or not measures else f"{measures[0]} DESC"


def _unnamed(items: list[str], catalog: Catalog) -> list[str]:
    columns = [catalog.columns[item] for item in items if item in catalog.columns]
    return [c.path for c in columns if c.kind == "text" and c not in catalog.label(c.table)]


def _groups(shown: list[str], catalog: Catalog) -> list[str]:
    """Two people may share a name, so a name is grouped by its row's key."""

    def identity(item: str) -> str:
        column = catalog.columns.get(item)
        named = column and column in catalog.label(column.table) and catalog.key(column.table)
        return named.path if named else item

    return _unique([*map(identity, shown), *shown])


def _repeats(shown: list[str], joins: list[Join], catalog: Catalog) -> bool:
    """Whether a plain listing would show the same thing more than once."""
    columns = catalog.columns_in(" ".join(shown))
    named = any(column in catalog.label(column.table) for column in columns)
    categories = not named and all(column.kind == "text" for column in columns)
    return categories or any(join.multiplies for join in joins)


def _ranking(measure: str, question: Question) -> str:
    column = question.catalog.columns.get(measure)
    return f"ORDER BY {measure} {question.direction(column)} LIMIT {question.limit}"
