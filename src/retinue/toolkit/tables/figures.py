"""Telling a figure from a word, before it is known how the file writes its figures."""

from retinue.toolkit.tables.dates import ORDERS, read_date
from retinue.toolkit.tables.numbers import MARKS, read_duration, read_number

_MISSING = {"", "-", "--", "–", "—", "?", ".", "na", "n/a", "n.a.", "nan", "null", "none", "\\n"}
_MISSING |= {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!"}


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return any(read_number(cell, mark) for mark in MARKS)


def is_date(cell: str) -> bool:
    return any(read_date(cell, order) for order in ORDERS)


def is_figure(cell: str) -> bool:
    return is_number(cell) or is_date(cell) or bool(read_duration(cell, "hours"))
