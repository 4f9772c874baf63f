"""One budget for the whole tree. Each call reserves its share before it starts."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from retinue.core.events import ModelReplied
from retinue.core.limits import Limits
from retinue.core.record import RunRecord
from retinue.models.connection import Connection
from retinue.models.prices import cost_of, load_prices

# Nobody knows how long a reply will be. Calls that run beside others assume a long one, so the
# last of a budget is spent one call at a time.
_SHORT_REPLY = 100
_LONG_REPLY = 4_000


class OverBudget(Exception):
    """The run has reached a limit. All its work stops where it is, and can be resumed."""


def reached(name: str, value: object) -> OverBudget:
    return OverBudget(f"The run reached its {name} limit of {value}. Resume it with a higher one.")


class Budget:
    def __init__(self, limits: Limits, record: RunRecord) -> None:
        self._limits, self._record = limits, record
        self._calls = self._tokens = 0
        self._abandoned = record.unanswered
        self._cost = 0.0
        self._settled = asyncio.Event()
        self._undercount = 1.0

    @asynccontextmanager
    async def reserve(self, prompt_tokens: int, connection: Connection) -> AsyncIterator[None]:
        """Wait until the call fits beside those in flight, or raise if it never will."""
        if self._limits.cost is not None:
            await load_prices(connection)  # from here on, nothing awaits between check and hold
        while True:
            tokens, cost = self._expected(prompt_tokens, connection)
            if (refusal := self._refusal(tokens, cost)) is None:
                break
            if not self._calls:
                raise refusal
            await self._settled.wait()
        self._hold(1, tokens, cost)
        try:
            yield
        except OverBudget:
            raise
        except BaseException:
            self._abandoned += 1  # cut short, but the provider may charge for it
            raise
        finally:
            self._hold(-1, -tokens, -cost)
            self._settled.set()
            self._settled = asyncio.Event()

    def learn(self, prompt_tokens: int, reply: ModelReplied) -> None:
        """Correct later estimates by what this prompt turned out to weigh."""
        self._undercount = reply.input_tokens / prompt_tokens

    def _expected(self, prompt_tokens: int, connection: Connection) -> tuple[int, float]:
        reading = max(round(prompt_tokens * self._undercount), self._record.most_read)
        writing = max(_LONG_REPLY if self._calls else _SHORT_REPLY, self._record.most_written)
        if self._limits.cost is None:
            return reading + writing, 0
        cost = cost_of(connection, reading, writing)
        if cost is None:
            raise OverBudget(
                f"The run has a cost limit, but no price is known for {connection.name}. "
                "Give the model as an Endpoint with a price."
            )
        return reading + writing, cost

    def _refusal(self, tokens: int, cost: float) -> OverBudget | None:
        limits, used = self._limits, self._record.usage
        if used.model_calls + self._abandoned + self._calls >= limits.model_calls:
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
