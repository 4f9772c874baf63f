"""Rows that only arithmetic takes for summaries. They are kept, with a warning."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from duckdb import DuckDBPyConnection

from retinue.toolkit.tables.columns import Field
from retinue.toolkit.tables.duckdb_setup import quoted
from retinue.toolkit.tables.grid import texts
from retinue.toolkit.tables.header import quote
from retinue.toolkit.tables.summaries import Amounts, is_rounded_sum

_HALF_CENT = 0.0055
_MOST_IN_SECTIONS = 100_000  # numbers


def unlabelled_summaries(
    connection: DuckDBPyConnection, table: str, fields: list[Field], dropped: list[Amounts]
) -> list[str]:
    """At most one warning. `dropped` are the numbers of the summaries that were left out."""
    names = [quoted(field.name) for field in fields if field.read]
    totals = {amount for row in dropped for amount in row}
    return [
        f"the row {quote([texts(row)])} equals the {what}, within rounding. It was kept, "
        "since its label does not say that it is a summary"
        for row, what in islice(_suspects(connection, table, names, totals), 1 if names else 0)
    ]


def _suspects(
    connection: DuckDBPyConnection, table: str, names: list[str], totals: set[float | None]
) -> Iterator[tuple[Sequence[Any], str]]:
    parts = (f"[fsum({n}), count({n}), min({n}), max({n})]::DOUBLE[]" for n in names)
    ((rows, *facts),) = connection.sql(
        f"SELECT count(*), {', '.join(parts)} FROM {table}"
    ).fetchall()
    sums: dict[str, float] = {}
    means: dict[str, float] = {}
    for name, (total, count, least, most) in zip(names, facts, strict=True):
        is_numbering = least in (0, 1) and most - least + 1 == count
        if count > 2 and total and math.isfinite(total) and least != most and not is_numbering:
            if round(total, 6) in totals:
                return  # a total that counted every row shows that they are all records
            sums[name] = total / 2
            if abs(total) < 2.1 * max(-least, most):  # only then can one row be about half of it
                query = f"SELECT arg_min({name}, abs({name} - {total / 2!r}::DOUBLE)) FROM {table}"
                ((nearest,),) = connection.sql(query).fetchall()
                if is_rounded_sum(nearest, total - nearest, int(count) - 1):
                    sums[name] = nearest
            means |= {name: total / count} if count > 3 else {}
    present = f"list_count([{', '.join(f'{name}::DOUBLE' for name in names)}])"
    for what, values, first in (("sum", sums, 0), ("mean", means, rows - 1)):
        if tests := [f"(abs({n} - {v!r}::DOUBLE) < {_HALF_CENT})" for n, v in values.items()]:
            hits = f"list_sum([{', '.join(tests)}]::INT[])"
            mostly = f"CASE WHEN {' OR '.join(tests)} THEN 2 * {hits} >= {present} END"
            query = f"FROM (FROM {table} OFFSET {first}) WHERE {mostly} LIMIT 1"
            yield from ((row, f"{what} of the others") for row in connection.sql(query).fetchall())
    if sums and rows * len(sums) <= _MOST_IN_SECTIONS:
        numbers = connection.sql(f"SELECT {', '.join(sums)} FROM {table}").fetchall()
        # A pivot table has each subtotal above its section.
        for side, order in (("above", range(rows)), ("below", range(rows)[::-1])):
            columns = zip(*(numbers[place] for place in order), strict=True)
            for place in filter(None, map(_first_subtotal, columns)):
                (row,) = connection.sql(f"FROM {table} LIMIT 1 OFFSET {order[place]}").fetchall()
                yield row, f"sum of the rows {side} it, as other rows do"


def _first_subtotal(column: Sequence[float | None]) -> int:
    """Its place, if the column is wholly sections that end in their sums, but for one last row."""
    ends: list[int] = []
    total, count = 0.0, 0
    for place, value in enumerate(column):
        if value and count > 1 and is_rounded_sum(value, total, count):
            ends.append(place)
            total, count = 0.0, 0
        elif value:
            total, count = total + value, count + 1
    return ends[0] if len(ends) > 1 and count <= 1 else 0
