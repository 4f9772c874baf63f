"""Refuse a query that would run, but whose use of ids can only give a wrong answer."""

import re
from collections.abc import Iterator

from retinue.core.errors import Mistake
from retinue.toolkit.sql.database import Database
from retinue.toolkit.sql.joins import joined
from retinue.toolkit.sql.names import NAME, Names

_EQUALITY = re.compile(rf"({NAME})\.({NAME})\s*=\s*({NAME})\.({NAME})")
_SUM = re.compile(rf"\bsum\((?:({NAME})\.)?({NAME})\)", re.I)


def check(database: Database, query: str) -> None:
    if not (_EQUALITY.search(query) or _SUM.search(query)):
        return
    names = Names(query, database.tables())
    if problem := next(_wrong_joins(query, names), None) or next(_sums_of_ids(query, names), None):
        # Some keys are guessed from names, so there must be a way past.
        raise Mistake(f"Not run: {problem} (If you did mean it, put the column in parentheses.)")


def _wrong_joins(query: str, names: Names) -> Iterator[str]:
    for found in _EQUALITY.finditer(query):
        left, right = names.column(found[1], found[2]), names.column(found[3], found[4])
        if not (left and right and (left[1].target or right[1].target)):
            continue
        one, other = names.identified(*left), names.identified(*right)
        if one and other and one != other:
            _, clause = joined([left[0], right[0]], [*names.tables.values()])
            way = f" These tables join so: {clause}" if clause else ""
            yield f"{found[0]} compares an id of {one} with an id of {other}.{way}"


def _sums_of_ids(query: str, names: Names) -> Iterator[str]:
    for found in _SUM.finditer(query):
        table, column = names.column(found[1], found[2]) or (None, None)
        if table and column and (column.target or column is table.key):
            yield f"{found[0]} adds up ids. To count rows, use COUNT."
