"""One budget for all the runs of a test.

Each run has a journal and a budget of its own, perhaps on a worker. So each is lent a share as its
limit, and hands back what it did not spend. A run that needs more goes on alone, with all the rest.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from retinue.core.limits import Limits
from retinue.core.run import Run, Usage

_SHARED = ("model_calls", "tokens", "cost")

Work = Callable[[dict[str, Any]], Awaitable[Run]]
"""Starts or resumes a run under these limits."""


class Allowance:
    def __init__(self, team: Limits, given: Mapping[str, Any], side_by_side: int) -> None:
        """The team's limits bound each run. One that somebody has set bounds the test too."""
        self._team, self._given, self._side_by_side = team, given, side_by_side
        stated = {n: getattr(team, n) for n in _SHARED if getattr(team, n) != getattr(Limits(), n)}
        totals = stated | {name: given[name] for name in _SHARED if name in given}
        self._totals = {name: total for name, total in totals.items() if total is not None}
        self._left = dict(self._totals)
        self._short_of: dict[str, str] = {}
        """For each run that its share has stopped, the limit that it reached."""
        self._places_taken = 0
        self._turn, self._returned = asyncio.Lock(), asyncio.Event()

    async def run(self, work: Work, carry_on: Work, before: Usage | None = None) -> Run:
        """`before` is what the run has used so far, if `work` resumes it."""
        run = await self._lend(work, before or Usage(), places=1)
        if run.id in self._short_of and self._side_by_side > 1:
            run = await self._lend(carry_on, run.usage, places=self._side_by_side)
        return run

    def spent_up(self, run: Run) -> str | None:
        """What to say of a run that the test's budget has stopped."""
        if not (name := self._short_of.get(run.id)):
            return None
        return (
            f"The test reached its {name} limit of {self._totals[name]:g}, which all its cases "
            f"share. Raise it with --limit {name}=N, or with limits= in Python."
        )

    async def _lend(self, work: Work, before: Usage, places: int) -> Run:
        async with self._turn:
            while (free := self._side_by_side - self._places_taken) < places:
                self._returned.clear()
                await self._returned.wait()
            share = {name: _part(name, left * places / free) for name, left in self._left.items()}
            self._places_taken += places
            self._add({name: -amount for name, amount in share.items()})
        spent = _amounts(before)
        lower = {
            name: spent[name] + amount
            for name, amount in share.items()
            if (own := getattr(self._team, name)) is None or spent[name] + amount < own
        }
        try:
            run = await work({**self._given, **{n: getattr(self._team, n) for n in share}, **lower})
            self._add({name: spent[name] - _amounts(run.usage)[name] for name in share})
        finally:
            self._places_taken -= places
            self._add(share)
            self._returned.set()
        self._short_of.pop(run.id, None)
        for name in lower if run.status == "stopped" else ():
            if f"its {name} limit of" in (run.reason or ""):
                self._short_of[run.id] = name
        return run

    def _add(self, amounts: Mapping[str, float]) -> None:
        for name, amount in amounts.items():
            self._left[name] += amount


def _part(name: str, amount: float) -> float:
    return max(amount if name == "cost" else int(amount), 0)


def _amounts(used: Usage) -> dict[str, float]:
    tokens = used.input_tokens + used.output_tokens
    return {"model_calls": used.model_calls, "tokens": tokens, "cost": used.cost or 0}
