"""Numbers as people write them: 1,234.50, 1.234,50 €, 85,-, (12), 15%, and durations."""

import math
import re
from typing import NamedTuple

MARKS = ".,"
STORED = "\u2063"
"""Put before a number that a file stored as one, whose point is surely a decimal point."""

_UNIT = (
    r"[A-Z]{0,2}\$|[€£¥￥₹₩₽₺₪₴₫₱฿円元%]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL"
    r"|MXN|CZK|HUF|Euro|(?:kr|Fr|Rs|руб)\.?|zł|Kč|Ft|lei"
)
_DRESSED = re.compile(
    rf"(?P<lead>[-+(]?) ?(?P<before>{_UNIT})? ?(?P<sign>[-(]?)"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9])?)(?P<power>[eE][-+][0-9]{1,3}|(?<=[.,][0-9])[eE][0-9])?"
    rf"(?P<no_cents>[.,]--?)?(?P<close>\)?) ?(?P<after>{_UNIT})?(?P<trail>[-)]?)"
)
_LOOKALIKES = str.maketrans(
    "−–—\u00a0\u202f\u2009’０１２３４５６７８９．，－％٠١٢٣٤٥٦٧٨٩٫٬",
    "---   '0123456789.,-%0123456789.,",
)
_LAKHS = r"[1-9]\d?(?:,\d\d)+,\d{3}"
_SHAPES = {
    ".": re.compile(rf"(?:0|[1-9]\d*|[1-9]\d?\d?(?:[,' ]\d\d\d)+|{_LAKHS})?(?:\.\d+)?"),
    ",": re.compile(r"(?:0|[1-9]\d*|[1-9]\d?\d?(?:[.' ]\d\d\d)+)?(?:,\d+)?"),
}
_PHONE_OR_ADDRESS = re.compile(r"\+[\d ]{9,}|(?:[12]\d\d\.){3}[12]\d\d")
_DURATION = re.compile(r"(-?)(\d{1,9}):([0-5]\d)(?::([0-5]\d))?(\.\d+)?", re.ASCII)
_LONGEST = 60
_EXACT_DIGITS = 15  # more is a card or account number, which arithmetic would round


class Number(NamedTuple):
    value: int | float
    unit: str = ""


def read_number(text: str, mark: str) -> Number | None:
    """With `mark` as the decimal mark. None for a code such as 007, or anything else."""
    if text.startswith(STORED):
        return _stored(text.removeprefix(STORED))
    found = len(text) < _LONGEST and _DRESSED.fullmatch(text.translate(_LOOKALIKES))
    if not found or not _SHAPES[mark].fullmatch(found["digits"]):
        return None
    if _PHONE_OR_ADDRESS.fullmatch(text) or (found["no_cents"] or mark)[0] != mark:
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
    try:
        value = int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        return None
    return Number(value) if isinstance(value, float) or abs(value) < 1 << 63 else None


def read_duration(text: str, first: str) -> Number | None:
    """In seconds. `first` tells whether 1:30 starts with "hours" or with "minutes"."""
    if not (found := _DURATION.fullmatch(text)):
        return None
    sign, large, small, seconds, fraction = found.groups()
    value: int | float = int(large) * 60 + int(small)
    if seconds or (first == "hours" and not fraction):
        value = value * 60 + int(seconds or 0)
    value += float(fraction) if fraction else 0
    return Number(-value if sign else value, "seconds")
