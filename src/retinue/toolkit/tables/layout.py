"""Taking out of the staged cells what is no record: blank rows, repeated headers, units, notes."""

import re
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection

from retinue.toolkit.tables.duckdb_setup import literal
from retinue.toolkit.tables.figures import is_figure, is_missing
from retinue.toolkit.tables.header import Row, quote

_FOOTNOTES = 10
_FOOTNOTE = re.compile(r"(?i)[*†©]|# |(?:notes?|sources?|quelle) ?:|\(?\d+ (?:rows|records)\b")


@dataclass
class StagedCells:
    """The temporary table `cells`, and what there is to say about it."""

    connection: DuckDBPyConnection
    width: int
    first_row: int
    """The number, in the file, of the row whose `rowid` is 0."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return [f"c{place}" for place in range(self.width)]

    def rows(self, clauses: str) -> dict[int, Row]:
        """By their `rowid`."""
        found = self.connection.execute(f"SELECT rowid, * FROM cells {clauses}").fetchall()
        return {rowid: [cell or "" for cell in cells] for rowid, *cells in found}

    def delete(self, condition: str) -> None:
        self.connection.execute(f"DELETE FROM cells WHERE {condition}")


def among(rowids: list[int]) -> str:
    return f"rowid IN ({', '.join(map(str, rowids))})" if rowids else "false"


def keep_records(cells: StagedCells, header: Row) -> None:
    cells.delete(f"coalesce({', '.join(cells.columns)}) IS NULL")
    if sum(map(bool, header)) > 1:
        named = zip(cells.columns, header, strict=False)
        cells.delete(" AND ".join(f"{c} = {literal(name)}" for c, name in named if name))
        _drop_units(cells)
        _drop_footnotes(cells)


def _drop_units(cells: StagedCells) -> None:
    """Short labels such as "kg", right under the header and only above figures."""
    if len(top := cells.rows("WHERE rowid < 2")) < 2:
        return
    pairs = [pair for pair in zip(top[0], top[1], strict=True) if not is_missing(pair[0])]
    if pairs and all(len(u) <= 12 and not is_figure(u) and is_figure(below) for u, below in pairs):
        cells.notes.append(f"left out as units: {quote([top[0]])}")
        cells.delete("rowid = 0")


def _drop_footnotes(cells: StagedCells) -> None:
    """Lone texts at the end, from the first that is marked as a note or is a sentence set apart."""
    last = cells.rows(f"ORDER BY rowid DESC LIMIT {_FOOTNOTES + 2}")
    lone: list[tuple[int, str]] = []
    for rowid, row in list(last.items())[: min(_FOOTNOTES, len(last) - 1)]:
        text, *others = filter(None, row)
        if others or is_figure(text):
            break
        lone.insert(0, (rowid, text))
    has_no_gaps = any(rowid - 1 in last for rowid in last) or len(last) <= 2
    for place, (rowid, text) in enumerate(lone):
        is_apart, is_phrase = has_no_gaps and rowid - 1 not in last, " " in text
        if _FOOTNOTE.match(text) or (is_apart and is_phrase):
            notes = [number for number, _ in lone[place:]]
            cells.notes.append(f"left out below the table: {quote([last[n] for n in notes])}")
            cells.delete(among(notes))
            return
        if is_apart or is_phrase:
            cells.warnings.append(f"{quote([[text]])} was kept as a row, but may be a footnote")
