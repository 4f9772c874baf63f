"""How fast each owner may start runs, and what it may spend in a day, on all servers together."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from retinue.core.errors import RetinueError
from retinue.storage.rows import Execute

DAY_SECONDS = 24 * 3600

AT_THEIR_CAP = "SELECT owner FROM allowances WHERE day = ? AND (tokens >= ? OR cost >= ?)"
"""Selects the owners who are at a cap. It takes the values of `OwnerAllowance.caps_today`."""

# `rested` is when the owner will have its whole burst again. Each run puts that off a little.
_COUNT_A_RUN = """
INSERT INTO allowances AS old (owner, rested) VALUES (?, ?) ON CONFLICT (owner) DO UPDATE
SET rested = CASE WHEN old.rested > ? THEN old.rested + ? ELSE excluded.rested END RETURNING rested
"""
# A server whose clock lags adds to the new day, and does not bring back the old one.
_ADD_SPENDING = """
INSERT INTO allowances AS old (owner, day, tokens, cost) VALUES (?, ?, ?, ?)
ON CONFLICT (owner) DO UPDATE SET
tokens = excluded.tokens + CASE WHEN old.day < excluded.day THEN 0 ELSE old.tokens END,
cost = excluded.cost + CASE WHEN old.day < excluded.day THEN 0 ELSE old.cost END,
day = CASE WHEN old.day < excluded.day THEN excluded.day ELSE old.day END
"""


class Spent(NamedTuple):
    tokens: int
    cost: float

    def plus(self, more: "Spent") -> "Spent":
        return Spent(self.tokens + more.tokens, self.cost + more.cost)


NOTHING = Spent(0, 0.0)


class OverAllowance(RetinueError):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds
        """How long until the owner may go on."""


@dataclass(frozen=True)
class OwnerAllowance:
    rate: tuple[int, float] | None
    """The most runs that may start in a number of seconds. They may all start at once."""
    daily_tokens: float
    daily_cost: float

    def caps_today(self) -> tuple[int, float, float]:
        return today(), self.daily_tokens, self.daily_cost

    def admit(self, execute: Execute, owner: str | None, unsaved: Spent) -> None:
        """Count one more run, or raise `OverAllowance`, which must roll the transaction back."""
        now = time.time()
        if reason := self.cap_reached(spent_today(execute, owner).plus(unsaved)):
            raise OverAllowance(reason, DAY_SECONDS - now % DAY_SECONDS)
        if self.rate:
            most, seconds = self.rate
            share = seconds / most
            (rested,) = execute(_COUNT_A_RUN, owner or "", now + share, now, share)
            if (early := rested - (now + seconds)) > 0:
                raise OverAllowance(
                    f"Your token may start {most:,} runs in {seconds:g} s. Slow down, "
                    "or ask the server's operator for a higher rate.",
                    early,
                )

    def cap_reached(self, spent: Spent) -> str | None:
        if spent.cost >= self.daily_cost:
            cap = f"daily_cost of ${self.daily_cost:,g}"
        elif spent.tokens >= self.daily_tokens:
            cap = f"daily_tokens of {self.daily_tokens:,.0f}"
        else:
            return None
        return (
            f"Your token has reached its {cap}. Go on after midnight UTC, "
            "or ask the server's operator for a higher cap."
        )


UNLIMITED = OwnerAllowance(None, math.inf, math.inf)


def today() -> int:
    return int(time.time() // DAY_SECONDS)


def spent_today(execute: Execute, owner: str | None) -> Spent:
    query = "SELECT {} FROM allowances WHERE owner = ? AND day >= ?"
    found = [execute(query.format(column), owner or "", today()) for column in Spent._fields]
    return Spent(*(rows[0] if rows else 0 for rows in found))


def add_spending(execute: Execute, by_owner: Mapping[str | None, Spent]) -> None:
    for owner in sorted(by_owner, key=str):  # in one order, so that two servers cannot deadlock
        execute(_ADD_SPENDING, owner or "", today(), *by_owner[owner])
