"""One budget for the whole tree. Each call reserves its share before it starts."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from retinue.core.events import ModelReplied
from retinue.core.limits import Limits
from retinue.core.record import RunRecord
from retinue.models.connection import Connection
from retinue.models.prices import cost_of

_FIRST_GUESS_AT_OUTPUT = 200


class OverBudget(Exception):
    """The run has reached a limit. All its work stops where it is, and can be resumed."""


def reached(name: str, value: object) -> OverBudget:
    return OverBudget(f"The run reached its {name} limit of {value}. Resume it with a higher one.")


class Budget:
    def __init__(self, limits: Limits, record: RunRecord) -> None:
        self._limits, self._record = limits, record
        self._calls = self._tokens = 0
        self._cost = 0.0
        self._settled = asyncio.Event()
        self._undercount = 1.0
        self._longest_output: int | None = None

    @asynccontextmanager
    async def reserve(self, prompt_tokens: int, connection: Connection) -> AsyncIterator[None]:
        """Wait until the call fits beside those in flight, or raise if it never will."""
        while True:
            tokens, cost = await self._expected(prompt_tokens, connection)
            if (refusal := self._refusal(tokens, cost)) is None:
                break
            if not self._calls:
                raise refusal
            await self._settled.wait()
        self._hold(1, tokens, cost)
        try:
            yield
        finally:
            self._hold(-1, -tokens, -cost)
            self._settled.set()
            self._settled = asyncio.Event()

    def learn(self, prompt_tokens: int, reply: ModelReplied) -> None:
        """Let later reservations be as large as the calls so far turned out."""
        self._undercount = max(self._undercount, reply.input_tokens / prompt_tokens)
        self._longest_output = max(self._longest_output or 0, reply.output_tokens)

    async def _expected(self, prompt_tokens: int, connection: Connection) -> tuple[int, float]:
        reading = round(prompt_tokens * self._undercount)
        writing = _FIRST_GUESS_AT_OUTPUT if self._longest_output is None else self._longest_output
        if self._limits.cost is None:
            return reading + writing, 0
        cost = await cost_of(connection, reading, writing)
        if cost is None:
            raise OverBudget(
                f"The run has a cost limit, but no price is known for {connection.name}. "
                "Give the model as an Endpoint with a price."
            )
        return reading + writing, cost

    def _refusal(self, tokens: int, cost: float) -> OverBudget | None:
        limits, used = self._limits, self._record.usage
        if used.model_calls + self._calls >= limits.model_calls:
            return reached("model_calls", limits.model_calls)
        if used.input_tokens + used.output_tokens + self._tokens + tokens > limits.tokens:
            return reached("tokens", limits.tokens)
        if limits.cost is not None and self._record.spent + self._cost + cost > limits.cost:
            return reached("cost", f"${limits.cost:g}")
        return None

    def _hold(self, calls: int, tokens: int, cost: float) -> None:
        self._calls += calls
        self._tokens += tokens
        self._cost += cost
