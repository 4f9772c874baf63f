"""The health of the brokerage's systems, from a synthetic log of today's requests."""

import random
from collections import Counter
from statistics import median
from typing import Literal, get_args

Service = Literal["login", "quotes", "orders", "mobile app"]

_ERRORS = {
    "E101": "the session has expired; sign out and in again",
    "E204": "the price feed is late; refresh before trading",
    "E503": "the gateway timed out; use the website, and check the history before ordering again",
}
_FAILURE_RATES = {"login": 0.004, "quotes": 0.01, "orders": 0.002, "mobile app": 0.12}
_DEGRADED_ABOVE = 0.05


def _requests(service: str) -> list[tuple[int, str | None]]:
    """Each one's milliseconds and error code."""
    dice, rate = random.Random(service), _FAILURE_RATES[service]
    usual = {"login": "E101", "quotes": "E204"}.get(service, "E503")
    return [
        (int(40 + 3000 * rate + 80 * dice.random()), usual if dice.random() < rate else None)
        for _ in range(1000)
    ]


def service_status() -> str:
    """Whether login, quotes, orders and the mobile app are working today."""
    lines = []
    for service in get_args(Service):
        log = _requests(service)
        errors = Counter(code for _, code in log if code)
        share = errors.total() / len(log)
        if share > _DEGRADED_ABOVE:
            typical = median(milliseconds for milliseconds, _ in log)
            code = errors.most_common(1)[0][0]
            lines.append(
                f"{service}: degraded. {share:.0%} of requests fail, in {typical:.0f} ms. "
                + explain_error(code)
            )
        else:
            lines.append(f"{service}: working, {1 - share:.1%} of requests succeed.")
    return "\n".join(lines)


def explain_error(code: str) -> str:
    """What an error code such as E101 means, and what to do about it."""
    code = code.strip().upper()
    if code not in _ERRORS:
        raise ValueError(f"{code} is not one of our codes, which are {', '.join(_ERRORS)}.")
    return f"{code} means that {_ERRORS[code]}."
