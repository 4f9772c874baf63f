"""Dates as people write them: 2024-02-01, 01/02/2024, 1.2.24, 1 Feb 2024, perhaps with a time."""

import re
from datetime import UTC, datetime
from typing import Literal

Order = Literal["day", "month"]
"""Which comes first."""
ORDERS: tuple[Order, Order] = ("month", "day")

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), start=1)
    for spelling in (name, name[:3], name[:4])
}
_TIME = (
    r"(?:,?[ T](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?(?: ?(?P<half>[AaPp])[Mm])?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_NAME = r"(?P<month>[A-Za-z]{3,9})\.?"
_FORMS = [
    re.compile(form + _TIME, re.ASCII)
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)([-/])(?P<then>\d\d?)\2{_YEAR}",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",  # 1.2.10 is a version
        rf"{_DAY}[- ]{_NAME},?[- ]{_YEAR}",
        rf"{_NAME} {_DAY},? {_YEAR}",
    )
]
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[-+][\d:]+)?)?")
_LAST_SHORT_YEAR = 68  # as in POSIX: 68 is 2068, and 69 is 1969


def read_date(text: str, order: Order) -> datetime | None:
    """A time with a zone is given in UTC."""
    try:
        if _ISO.fullmatch(text):
            moment = datetime.fromisoformat(text)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        found = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
        return _moment(found.groupdict(""), order) if found else None
    except (ValueError, OverflowError):
        return None


def _moment(parts: dict[str, str], order: Order) -> datetime:
    if "first" in parts:
        parts["month" if order == "day" else "day"], parts[order] = parts["then"], parts["first"]
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 2000 if year <= _LAST_SHORT_YEAR else 1900
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] in "Pp" else 0)
    month = _MONTH_NUMBERS.get(parts["month"].lower()) or int(parts["month"])
    minute, second = int(parts["minute"] or 0), int(parts["second"] or 0)
    return datetime(year, month, int(parts["day"]), hour, minute, second)
