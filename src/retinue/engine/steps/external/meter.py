"""Holding a graph specialist's model calls to the run's budget, through LangChain's callbacks."""

import json
import time
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult

from retinue.core.events import GraphCalledTool, ModelCalled, ModelFailed
from retinue.core.situation import Situation
from retinue.core.text import storable
from retinue.engine.runtime.budget import OverBudget
from retinue.engine.runtime.step import Step
from retinue.models.prices import Pricing, current_pricing
from retinue.models.prompt import Prompt
from retinue.models.replies import estimate_tokens, read_reply
from retinue.toolkit.adapters import as_text


@dataclass
class _ModelCall:
    prompt: Prompt
    pricing: Pricing
    started: float


class BudgetCallbacks(AsyncCallbackHandler):
    raise_error = True

    def __init__(self, step: Step) -> None:
        self._step = step
        self._calls: dict[UUID, _ModelCall] = {}
        self._refusal: OverBudget | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for id in list(self._calls):
            await self._end(id, None)

    def raise_refusal(self) -> None:
        """A graph may swallow the error that refused its call, but the run must still stop."""
        if self._refusal:
            raise self._refusal

    async def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        **more: Any,
    ) -> None:
        about = more.get("metadata") or {}
        name = about.get("ls_model_name") or serialized.get("name", "model")
        # Unless it is a nested team's, a callback is not told where the call goes.
        pricing = current_pricing.get() or Pricing(
            str(name), str(about.get("ls_provider", "")), address=""
        )
        await self._step.scheduler.on_its_loop(self._start(run_id, pricing, messages[0]))

    async def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        await self._step.scheduler.on_its_loop(self._end(run_id, message))

    async def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        await self._step.scheduler.on_its_loop(self._end(run_id, None))

    async def on_tool_start(self, serialized: dict[str, Any], input_str: str, **more: Any) -> None:
        if self._step.view.record.started.trial:
            arguments = json.loads(storable(as_text(more.get("inputs") or {})))
            called = GraphCalledTool(tool=str(serialized.get("name")), arguments=arguments)
            await self._step.add_to_outermost(called)

    async def _start(self, id: UUID, pricing: Pricing, messages: list[BaseMessage]) -> None:
        prompt = Prompt(messages, Situation(self._step.task.agent, "", "", ""))
        called = ModelCalled(
            model=pricing.model or "model", provider=pricing.provider, purpose="graph"
        )
        await pricing.load(estimate=False)
        try:
            async with self._step.budget.reserve(called, estimate_tokens(prompt), pricing):
                self._step.add(called)
        except OverBudget as refusal:
            self._refusal = refusal
            raise
        self._calls[id] = _ModelCall(prompt, pricing, time.monotonic())

    async def _end(self, id: UUID, message: AIMessage | None) -> None:
        if not (call := self._calls.pop(id, None)):
            return None
        if message is None:
            failed = ModelFailed(model=call.pricing.model, error="no reply")
            return self._step.add(failed)
        reply = read_reply(message, call.prompt, ())
        reply.model, reply.purpose = call.pricing.model, "graph"
        reply.seconds = time.monotonic() - call.started
        reply.cost = call.pricing.cost(reply, estimate=self._step.view.limits.cost is not None)
        return self._step.add(reply)
