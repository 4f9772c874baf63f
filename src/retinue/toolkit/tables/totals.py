"""Rows that add up other rows. Left in, they would double every sum."""

import math
import re
from collections import defaultdict

from retinue.toolkit.tables.columns import is_figure
from retinue.toolkit.tables.numbers import MARKS, read_number
from retinue.toolkit.tables.sheet import Row

_WORDS = (
    r"(?:grand |sub-? ?)?totals?|sum|overall|summe|gesamt\w*|insgesamt|zwischensumme|totaal"
    r"|totale|totalt|total général|sous-total|summa|suma|razem|celkem|итого|всего|合計|合计|总计"
)
_MENTIONS = re.compile(rf"\b(?:{_WORDS})\b", re.IGNORECASE)
_ONLY = re.compile(rf"(?:{_WORDS}) ?:?", re.IGNORECASE)

_Sums = dict[tuple[int, str], float]
"""By column and decimal mark, since the mark is not yet known."""


def find_totals(rows: dict[int, Row]) -> dict[int, bool]:
    """The numbers of the rows that are totals, and whether each adds up."""
    last = next(reversed(rows), 0)
    suspects = {number for number, row in rows.items() if _MENTIONS.search(_label(row))}
    if len(rows) > 2 and _lacks_labels(rows[last], next(iter(rows.values()))):
        suspects.add(last)
    totals: dict[int, bool] = {}
    overall: _Sums = defaultdict(float)
    section: _Sums = defaultdict(float)
    previous: Row = []
    for count, (number, row) in enumerate(rows.items() if suspects else ()):
        amounts = _amounts(row)
        if number in suspects and previous:
            named = bool(_ONLY.fullmatch(_label(row)))
            sparse = _labels(row) < _labels(previous) or _gaps(row) > _gaps(previous)
            # "Total" is also a company, and one row may equal another by chance.
            plausible = named or sparse or count > 1
            adds_up = _adds_up(amounts, section) or _adds_up(amounts, overall)
            closing = number == last and (named or (sparse and _MENTIONS.match(_label(row))))
            if (adds_up and plausible) or (named and sparse) or closing:
                totals[number] = adds_up or not amounts
                section.clear()
                continue
        for key, amount in amounts.items():
            overall[key] += amount
            section[key] += amount
        previous = row
    return totals


def _label(row: Row) -> str:
    return next((cell for cell in row if cell[:1].isalpha()), "")


def _labels(row: Row) -> int:
    return sum(bool(cell) and not is_figure(cell) for cell in row)


def _gaps(row: Row) -> int:
    return row.count("")


def _lacks_labels(row: Row, first: Row) -> bool:
    return not _labels(row) and _gaps(row) > _gaps(first)


def _amounts(row: Row) -> _Sums:
    return {
        (place, mark): number.value
        for place, cell in enumerate(row)
        for mark in MARKS
        if (number := read_number(cell, mark))
    }


def _adds_up(amounts: _Sums, sums: _Sums) -> bool:
    """At least half of its numbers must: the rest may be averages or shares."""
    places = {place for (place, _), amount in amounts.items() if amount}
    right = {
        place
        for (place, mark), amount in amounts.items()
        if amount and math.isclose(amount, sums.get((place, mark), 0), abs_tol=0.011)
    }
    return bool(right) and 2 * len(right) >= len(places)
