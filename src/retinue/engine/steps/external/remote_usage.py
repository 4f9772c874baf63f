"""Holding a remote agent's turn to the run's budget, as one model call."""

import time
from collections.abc import Callable
from typing import Self

from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import TERMINAL_TASK_STATES

from retinue.core.events import REMOTE_MODEL, Event, ModelCalled, ModelFailed, ModelReplied
from retinue.engine.runtime.budget import Budget
from retinue.engine.steps.external import messages
from retinue.models.prices import Pricing
from retinue.models.prompt import Prompt
from retinue.models.replies import CHARS_PER_TOKEN, estimate_tokens

# No price is known beforehand, and that must not keep a run with a cost limit from using the agent.
_UNPRICED = Pricing(REMOTE_MODEL, "", own=(0, 0))


class RemoteUsage:
    """Entering waits for the budget, or raises `OverBudget`. Set `reply` before leaving."""

    def __init__(self, budget: Budget, add: Callable[[Event], None], prompt: Prompt) -> None:
        self._budget, self._add, self._prompt_tokens = budget, add, estimate_tokens(prompt)
        self.reply: a2a.Task | a2a.Message | None = None

    async def __aenter__(self) -> Self:
        called = ModelCalled(model=REMOTE_MODEL, provider="", purpose="graph")
        async with self._budget.reserve(called, self._prompt_tokens, _UNPRICED):
            self._add(called)
        self._started = time.monotonic()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.reply is None:
            return self._add(ModelFailed(model=REMOTE_MODEL, error="no reply"))
        used = self._used(self.reply)
        used.model, used.purpose, used.seconds = (
            REMOTE_MODEL,
            "graph",
            time.monotonic() - self._started,
        )
        return self._add(used)

    def _used(self, reply: a2a.Task | a2a.Message) -> ModelReplied:
        """Return the usage. An agent reports on its whole task, so that counts at its end."""
        if isinstance(reply, a2a.Task) and reply.status.state not in TERMINAL_TASK_STATES:
            return ModelReplied(cost=0)
        written = len(messages.text_of(messages.result_of(reply))) // CHARS_PER_TOKEN
        return messages.reported_usage(reply) or ModelReplied(
            input_tokens=self._prompt_tokens, output_tokens=written, estimated=True
        )
