"""Picking the least loaded healthy one of several that can stand in for each other."""

import itertools
import time
from collections.abc import Sequence
from typing import TypeVar

from retinue.core.gate import Gate

_REST_SECONDS = 15
_picks = itertools.count(1)


class Candidate:
    """An agent or an endpoint, as a pool sees it."""

    def __init__(self, concurrency: int | None, rate: str | None, name: str) -> None:
        self.gate = Gate(concurrency, rate, name)
        self._resting_until = 0.0
        self._last_pick = 0

    @property
    def load(self) -> float:
        return self.gate.load / (self.gate.concurrency or 1)

    def mark(self, *, healthy: bool) -> None:
        self._resting_until = 0 if healthy else time.monotonic() + _REST_SECONDS


C = TypeVar("C", bound=Candidate)


def least_loaded(candidates: Sequence[C]) -> C:
    """Pick the least loaded healthy candidate and, among equals, the one picked longest ago."""
    now = time.monotonic()
    best = min(candidates, key=lambda c: (c._resting_until > now, c.load, c._last_pick))
    best._last_pick = next(_picks)
    return best
