"""Finding the summary rows by their labels, and checking their arithmetic."""

from itertools import compress

from retinue.core.text import one_line
from retinue.toolkit.tables.conversion import Conversion
from retinue.toolkit.tables.duckdb_setup import literal
from retinue.toolkit.tables.header import Row, quote
from retinue.toolkit.tables.layout import StagedCells, among
from retinue.toolkit.tables.summaries import (
    LABEL,
    LONGEST_LABEL,
    Amounts,
    Tally,
    confirmed,
    label_of,
)

_MOST_LABELLED = 5_000
_MOST_EXAMINED = 50_000


def labelled_rows(cells: StagedCells) -> dict[int, Row]:
    """The rows whose label speaks of a summary, by their `rowid`."""
    # It is far quicker to see that a column has only single words that start with a digit.
    tests = (f"bool_or({c} NOT BETWEEN '0' AND ':' OR contains({c}, ' '))" for c in cells.columns)
    (has_words,) = cells.connection.execute(f"SELECT {', '.join(tests)} FROM cells").fetchall()
    if cells.width < 2 or not (worded := list(compress(cells.columns, has_words))):
        return {}
    every_cell = f"SELECT rowid AS id, unnest([{', '.join(worded)}]) AS cell FROM cells"
    says = f"length(cell) <= {LONGEST_LABEL} AND regexp_matches(cell, {literal(LABEL)})"
    found = cells.rows(
        f"WHERE rowid IN (SELECT id FROM ({every_cell}) WHERE {says}) "
        f"ORDER BY rowid LIMIT {_MOST_EXAMINED}"
    )
    labelled = {rowid: row for rowid, row in found.items() if label_of(row)}
    if len(labelled) > _MOST_LABELLED or len(found) == _MOST_EXAMINED:
        cells.warnings.append(
            f"over {_MOST_LABELLED:,} rows may be summaries by their labels, but all were kept"
        )
        return {}
    return labelled


def drop_summaries(
    cells: StagedCells, labelled: dict[int, Row], columns: list[Conversion]
) -> list[Amounts]:
    """Give the numbers of those that went. `columns` are as the other rows have them."""
    readers = [(column.place, read) for column in columns if (read := column.field.read)]
    rowids = list(labelled)
    candidates = [
        (label, [number.value if (number := read(row[n])) else None for n, read in readers])
        for row in labelled.values()
        if (label := label_of(row))
    ]
    values = [column.expression for column in columns if column.field.read]
    places = confirmed(candidates, _runs(cells, rowids, values)) if values else set()
    if dropped := [rowids[place] for place in sorted(places)]:
        numbers = ", ".join(str(cells.first_row + rowid) for rowid in dropped)
        cells.notes.append(f"left out as totals or means: row {one_line(numbers, 60)}")
    ((first, last),) = cells.connection.sql("SELECT min(rowid), max(rowid) FROM cells").fetchall()
    doubtful = [
        rowid
        for place, (rowid, (label, _)) in enumerate(zip(rowids, candidates, strict=True))
        if place not in places and (label.says_sum or label.is_bare or rowid in (first, last))
    ]
    if doubtful and (values or doubtful[-1] == last):
        others = f" (and {len(doubtful) - 1:,} more)" if len(doubtful) > 1 else ""
        cells.warnings.append(
            f"row {cells.first_row + doubtful[0]}{others}, {quote([labelled[doubtful[0]]])}, is "
            "labelled as a summary, but is not the sum or mean of other rows, so it was kept"
        )
    cells.delete(among(dropped))
    return [candidates[place][1] for place in places]


def _runs(cells: StagedCells, rowids: list[int], values: list[str]) -> list[Tally]:
    """The tallies of the rows before the first labelled one, and of those after each."""
    named = ", ".join(f"({value})::DOUBLE AS v{n}" for n, value in enumerate(values))
    sums = ", ".join(f"coalesce(fsum(v{n}), 0)" for n in range(len(values)))
    counts = ", ".join(f"count(v{n})" for n in range(len(values)))
    found = cells.connection.execute(
        f"SELECT start, [{sums}], [{counts}] "
        f"FROM (SELECT rowid AS id, {named} FROM cells WHERE NOT {among(rowids)}) "
        f"ASOF JOIN (SELECT unnest({[-1, *rowids]})::BIGINT AS start) ON id > start GROUP BY start"
    ).fetchall()
    tallies = {start: Tally(tuple(sums), tuple(counts)) for start, sums, counts in found}
    return [tallies.get(start) or Tally.of([None] * len(values)) for start in (-1, *rowids)]
