"""Dates as people write them: 2024-02-01, 01/02/2024, 1.2.24, 1. März 2024, perhaps with a time."""

import re
import unicodedata
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

Order = Literal["day", "month"]
"""Which comes first."""
ORDERS: tuple[Order, Order] = ("month", "day")

# In English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTHS = [
    "january januar janner janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz maerz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
]
_WEEKDAY = r"(?:[^\W\d]{2,10}\.?,? )??"
_TIME = (
    r"(?:,?[ T](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"(?:\s?(?P<half>[AaPp])\.?[Mm]\.?| Uhr)?"
    r"(?: ?(?P<zone>Z|UTC|GMT))?(?: ?(?P<sign>[-+])(?P<ahead>\d\d?):?(?P<and_minutes>\d\d)?)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_NAME = r"(?P<month>[^\W\d]{3,10})\.?"
_FORMS = [
    re.compile(form + _TIME)
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)([-/])(?P<then>\d\d?)\2{_YEAR}",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",  # 1.2.10 is a version
        rf"{_WEEKDAY}{_DAY}(?: de |[-/ ]){_NAME}(?: de |,?[-/ ]){_YEAR}",
        rf"{_WEEKDAY}{_NAME} {_DAY},? {_YEAR}",
        r"(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일]",
    )
]
_YEARS_AHEAD = 20  # a year of two digits lies no further in the future


class Moment(NamedTuple):
    value: datetime
    """In UTC, if it had a zone."""
    is_century_guessed: bool
    """Whether its year had two digits, and does not lie between 2000 and now."""
    has_zone: bool


def read_date(text: str, order: Order) -> Moment | None:
    found = len(text) < 60 and next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    try:
        return _moment(found.groupdict(""), order) if found else None
    except (ValueError, OverflowError):
        return None


def _moment(parts: dict[str, str], order: Order) -> Moment:
    if "first" in parts:
        parts["month" if order == "day" else "day"], parts[order] = parts["then"], parts["first"]
    year, hour, is_guessed = int(parts["year"]), int(parts["hour"] or 0), False
    if len(parts["year"]) == 2:
        ahead = 2000 + year - date.today().year
        year, is_guessed = year + (1900 if ahead > _YEARS_AHEAD else 2000), ahead > 0
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] in "Pp" else 0)
    value = datetime(
        year, _month(parts["month"]), int(parts["day"]), hour, int(parts["minute"] or 0)
    )
    if parts["second"]:
        value += timedelta(seconds=float(parts["second"].replace(",", ".")))
    if parts["sign"]:
        offset = timedelta(hours=int(parts["ahead"]), minutes=int(parts["and_minutes"] or 0))
        value += -offset if parts["sign"] == "+" else offset
    return Moment(value, is_guessed, bool(parts["zone"] or parts["sign"]))


@lru_cache(maxsize=256)
def _month(written: str) -> int:
    """Its number, from that or from the start of its name. Raises `ValueError` if it is neither."""
    if written.isdigit():
        return int(written)
    start = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", written.lower()))
    (number,) = (n for n, names in enumerate(_MONTHS, start=1) if f" {start}" in f" {names}")
    return number
