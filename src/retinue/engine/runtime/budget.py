"""One budget for the whole tree. Each call reserves its share in the journal before it starts."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from retinue.core.events import ModelCalled, ModelReplied
from retinue.core.gate import Gate
from retinue.core.limits import Limits
from retinue.models.prices import Pricing
from retinue.storage.journal import Journal

# Nobody knows how long a reply will be. Calls that run beside others assume a long one, so the
# last of a budget is spent one call at a time.
_SHORT_REPLY = 100
_LONG_REPLY = 4_000


class OverBudget(Exception):
    """The run has reached a limit. All its work stops where it is, and can be resumed."""


class StepAside(Exception):
    """A step has waited long for the budget, in a worker's slot that another task may need."""


def reached(name: str, value: object) -> OverBudget:
    return OverBudget(f"The run reached its {name} limit of {value}. Resume it with a higher one.")


class Budget:
    def __init__(self, limits: Limits, journal: Journal) -> None:
        self._limits, self._journal, self._record = limits, journal, journal.record
        self._undercount = 1.0
        self.patience: float | None = None
        """How long a model step may wait here before it steps aside."""

    @asynccontextmanager
    async def reserve(
        self, call: ModelCalled, prompt_tokens: int, pricing: Pricing, *rates: Gate
    ) -> AsyncIterator[None]:
        """Wait until the call fits beside those in flight, or raise if it never will.

        The call must be journaled inside, since that is what holds its share.
        """
        if self._limits.cost is not None:
            await pricing.load(estimate=True)
        store = self._journal.store
        while True:
            while not self._fits(call, prompt_tokens, pricing):
                await self._a_change(
                    self.patience if call.purpose not in ("graph", "middleware") else None
                )
            for rate in rates:
                await rate.pace(store.count_start if store else None)
            async with self._journal.exclusive():
                if self._fits(call, prompt_tokens, pricing):
                    yield
                    return

    def learn(self, prompt_tokens: int, reply: ModelReplied) -> None:
        """Correct later estimates by what this prompt turned out to weigh."""
        self._undercount = reply.input_tokens / prompt_tokens

    async def _a_change(self, patience: float | None) -> None:
        try:
            async with asyncio.timeout(patience):
                await self._journal.changed()
        except TimeoutError:
            raise StepAside from None

    def _fits(self, call: ModelCalled, prompt_tokens: int, pricing: Pricing) -> bool:
        if self._record.halted:
            raise OverBudget(self._record.halted)
        call.reserved_tokens, call.reserved_cost = self._expected(prompt_tokens, pricing)
        refusal = self._refusal(call.reserved_tokens, call.reserved_cost or 0)
        if refusal and not self._record.reserved.calls:
            raise refusal
        return refusal is None

    def _expected(self, prompt_tokens: int, pricing: Pricing) -> tuple[int, float | None]:
        record = self._record
        reading = max(round(prompt_tokens * self._undercount), record.most_read)
        writing = max(_LONG_REPLY if record.reserved.calls else _SHORT_REPLY, record.most_written)
        if self._limits.cost is None:
            return reading + writing, None
        cost = pricing.cost(
            ModelReplied(input_tokens=reading, output_tokens=writing), estimate=True
        )
        if cost is None:
            name = pricing.model or "its model"
            raise OverBudget(
                f"The run has a cost limit, but no price is known for {name}. "
                "Give the model as an Endpoint with a price, which can be (0, 0)."
            )
        return reading + writing, cost

    def _refusal(self, tokens: int, cost: float) -> OverBudget | None:
        limits, record = self._limits, self._record
        used, held = record.usage, record.reserved
        # A call that was cut short still counts, since the provider may charge for it.
        if used.model_calls + record.unanswered >= limits.model_calls:
            return reached("model_calls", limits.model_calls)
        if used.input_tokens + used.output_tokens + held.tokens + tokens > limits.tokens:
            return reached("tokens", limits.tokens)
        if limits.cost is not None and record.spent + held.cost + cost > limits.cost:
            return reached("cost", f"${limits.cost:g}")
        return None
