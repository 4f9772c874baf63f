"""Numbers as people write them: 1,234.50, 1.234,50 €, (12), 15%."""

import math
import re
from typing import NamedTuple

from retinue.toolkit.tables.sheet import Figure

MARKS = ".,"

_UNIT = r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪%]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł|Kč"
_DRESSED = re.compile(
    rf"(?P<lead>[-+(]?) ?(?P<before>{_UNIT})? ?(?P<sign>[-(]?)"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9])?)(?P<power>[eE][-+][0-9]{1,3}|(?<=[.,][0-9])[eE][0-9])?"
    rf"(?P<close>\)?) ?(?P<after>{_UNIT})?(?P<trail>[-)]?)"
)
_LOOKALIKES = str.maketrans(
    "−–\u00a0\u202f\u2009’０１２３４５６７８９．，－", "--   '0123456789.,-"
)
_LAKHS = r"[1-9]\d?(?:,\d\d)+,\d{3}"
_SHAPES = {
    ".": re.compile(rf"(?:0|[1-9]\d*|[1-9]\d?\d?(?:[,' ]\d\d\d)+|{_LAKHS})?(?:\.\d+)?"),
    ",": re.compile(r"(?:0|[1-9]\d*|[1-9]\d?\d?(?:[.' ]\d\d\d)+)?(?:,\d+)?"),
}
_PHONE = re.compile(r"\+[\d ]{9,}")
_LONGEST = 60
_EXACT_DIGITS = 15  # more is a card or account number, which arithmetic would round


class Number(NamedTuple):
    value: int | float
    unit: str = ""


def read_number(text: str, mark: str) -> Number | None:
    """With `mark` as the decimal mark. None for a code such as 007, or anything else."""
    if isinstance(text, Figure):
        return _stored(text)
    found = len(text) < _LONGEST and _DRESSED.fullmatch(text.translate(_LOOKALIKES))
    if not found or not _SHAPES[mark].fullmatch(found["digits"]) or _PHONE.fullmatch(text):
        return None
    signs = "".join(found.group("lead", "sign", "close", "trail"))
    if signs not in ("", "+", "-", "()"):
        return None
    whole, point, fraction = found["digits"].partition(mark)
    whole = re.sub(r"\D", "", whole)
    if point or found["power"]:
        value: int | float = float(f"{whole or 0}.{fraction}{found['power'] or ''}")
    elif len(whole) > _EXACT_DIGITS:
        return None
    else:
        value = int(whole)
    unit = found["before"] or found["after"] or ""
    return Number(value if signs in "+" else -value, unit) if math.isfinite(value) else None


def _stored(text: str) -> Number | None:
    if text.lstrip("-").isdigit():
        return Number(int(text)) if len(text) <= 18 else None
    return Number(float(text)) if math.isfinite(float(text)) else None
