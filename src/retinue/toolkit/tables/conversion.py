"""For each staged column, the SQL that turns its text into its values.

Python decides what a cell means, once for each distinct text. In a long column, DuckDB casts
the cells that are written plainly, and Python sees only a sample of them and all the others.
"""

import json
import re
from dataclasses import dataclass

from retinue.toolkit.tables.columns import Field, Readings, choose_fields, readings_of
from retinue.toolkit.tables.duckdb_setup import literal
from retinue.toolkit.tables.layout import StagedCells
from retinue.toolkit.tables.numbers import STORED

SAMPLE_ROWS = 1000

_WHOLE = "-?(?:0|[1-9][0-9]{0,14})"
_DAY = "[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
# Each spells a value in one way only, so that 1.1 beside 1.10 is always seen.
_FRACTIONS = ["(?:M0|M[0-9]{0,19}[1-9])?", *(f"M[0-9]{{{places}}}" for places in range(1, 9))]
# Exports write ="007" or '007 so that Excel keeps the zeros.
_WRAPPED = f"""^(?:="(.*)"|'([0-9]+)|{STORED}(.*))$"""


@dataclass(frozen=True)
class Conversion:
    place: int
    field: Field
    expression: str


@dataclass(frozen=True)
class _Plain:
    pattern: str
    type: str
    mark: str = "."

    def cast(self, column: str) -> str:
        text = column if self.mark == "." else f"replace({column}, ',', '.')"
        return f"TRY_CAST({text} AS {self.type})"

    def fits(self, column: str) -> str:
        matches = f"regexp_full_match({column}, {literal(self.pattern)})"
        is_number = self.type in ("BIGINT", "DOUBLE")
        return matches if is_number else f"{matches} AND {self.cast(column)} IS NOT NULL"


def conversions(
    cells: StagedCells, names: dict[int, str], likelier_mark: str, where: str = "true"
) -> list[Conversion]:
    """For the columns at those places, judged by the rows that meet `where`."""
    sample = list(cells.rows(f"WHERE {where} LIMIT {SAMPLE_ROWS + 1}").values())
    examined: list[tuple[Readings, _Plain | None, list[str]]] = []
    for place, name in names.items():
        seen = unusual = list(dict.fromkeys(row[place] for row in sample if row[place]))
        readings, plain = readings_of(name, map(_unwrapped, seen)), None
        if len(sample) > SAMPLE_ROWS and not readings.is_text:
            plain = None if any(map(_is_wrapped, seen)) else _plain(readings)
            unusual = _distinct(cells, f"c{place}", plain, where)
            readings = readings_of(name, map(_unwrapped, dict.fromkeys(seen + unusual)))
        examined.append((readings, plain, unusual))
    fields = choose_fields([readings for readings, _, _ in examined], likelier_mark)
    return [
        Conversion(place, field, _expression(cells, f"c{place}", field, plain, unusual))
        for place, field, (_, plain, unusual) in zip(names, fields, examined, strict=True)
    ]


def _plain(sample: Readings) -> _Plain | None:
    """A way of writing that the whole sample has, and that can be read in only one way."""
    ways = [_Plain(_WHOLE, "BIGINT"), _Plain(_DAY, "DATE")]
    if any(":" in cell and "00:00" not in cell for cell in sample.cells):
        ways.append(
            _Plain(rf"{_DAY}[ T][0-9]{{2}}(?::[0-9]{{2}}){{2}}(?:\.[0-9]+)?Z?", "TIMESTAMP")
        )
    if len(sample.numbers) == 1:
        (mark,) = sample.numbers
        ways += [_Plain(_WHOLE + f.replace("M", f"[{mark}]"), "DOUBLE", mark) for f in _FRACTIONS]
    fitting = (way for way in ways if all(re.fullmatch(way.pattern, c) for c in sample.cells))
    return next(fitting, None) if sample.cells else None


def _distinct(cells: StagedCells, column: str, plain: _Plain | None, where: str) -> list[str]:
    unusual = f"NOT ({plain.fits(column)})" if plain else f"{column} IS NOT NULL"
    query = f"SELECT {column} FROM cells WHERE {where} AND {unusual} GROUP BY 1 ORDER BY min(rowid)"
    return [cell for (cell,) in cells.connection.execute(query).fetchall()]


def _expression(
    cells: StagedCells, column: str, field: Field, plain: _Plain | None, unusual: list[str]
) -> str:
    if field.type == "VARCHAR":
        unwrapped = rf"nullif(regexp_replace({column}, {literal(_WRAPPED)}, '\1\2\3'), '')"
        may_be_wrapped = " OR ".join(f"prefix({column}, {literal(c)})" for c in f"='{STORED}")
        return f"CASE WHEN {may_be_wrapped} THEN {unwrapped} ELSE {column} END"
    cast = f"{plain.cast(column) if plain else 'NULL'}::{field.type}"
    if not unusual:
        return cast
    # An enum is a hash table from a text to its place, and unlike a join it keeps the rows' order.
    values = [field.meanings.get(_unwrapped(cell)) for cell in unusual]
    texts = """from_json(?, '["VARCHAR"]')"""
    run = cells.connection.execute
    run(f"SET VARIABLE texts = {texts}", [json.dumps(unusual)])
    run(f"CREATE OR REPLACE TEMP TYPE {column}_texts AS ENUM (SELECT unnest(getvariable('texts')))")
    run(
        f"SET VARIABLE {column}_values = {texts}::{field.type}[]", [json.dumps(values, default=str)]
    )
    place = f"enum_code(TRY_CAST({column} AS {column}_texts))::BIGINT"
    value = f"getvariable('{column}_values')[{place} + 1]"
    return f"CASE WHEN {place} IS NULL THEN {cast} ELSE {value} END" if plain else value


def _is_wrapped(cell: str) -> bool:
    return _unwrapped(cell) != cell


def _unwrapped(cell: str) -> str:
    found = cell[:1] in "='" and re.match(_WRAPPED, cell)
    return (found[1] or found[2] or "") if found else cell
