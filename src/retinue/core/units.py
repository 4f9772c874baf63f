"""Durations and rates, as people type them."""

import math
import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

_SECONDS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?|\.[0-9]+) *([a-z]*) *")
_LONGEST_TEXT = 100


def parse_duration(value: Any) -> float:
    """Seconds, from `30`, `30s`, `2 minutes`, `1h 30m` or a timedelta."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    text = str(value).strip().lower()[: _LONGEST_TEXT + 1]
    if type(value) is float:
        seconds = value
    else:
        parts = _PART.findall(text)
        units = [unit or ("s" if len(parts) == 1 else "") for _, unit in parts]
        if len(text) > _LONGEST_TEXT or _PART.sub("", text) or not set(units) <= _SECONDS.keys():
            raise ValueError(f"{text!r} is not a duration. Write one like 30s, 2 minutes or 30")
        seconds = sum(float(n) * _SECONDS[unit] for (n, _), unit in zip(parts, units, strict=True))
    if not 0 < seconds < math.inf:
        raise ValueError(f"a duration must be more than zero, not {text!r}")
    return seconds


def _optional_duration(value: Any) -> float | None:
    return None if str(value).strip().lower() == "none" else parse_duration(value)


Duration = Annotated[
    float | None,
    BeforeValidator(_optional_duration),
    WithJsonSchema({"type": ["string", "number", "null"], "examples": ["30s", "2 minutes"]}),
]


def parse_rate(text: str) -> tuple[int, float]:
    """Read a rate such as `60/min` or `5 per 10s` as a number of calls and of seconds."""
    match = re.fullmatch(r"\s*([1-9][0-9]{0,8})\s*(?:/|per)\s*(\S.*)", text)
    if not match:
        raise ValueError(f"{text!r} is not a rate. Write one like 60/min or 5/10s")
    period = match[2]
    return int(match[1]), parse_duration(period if period[0].isdigit() else f"1{period}")
