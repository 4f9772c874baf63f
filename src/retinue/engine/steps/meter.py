"""Holding a graph's or a middleware's model calls to the budget, through LangChain's callbacks."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import LLMResult

from retinue.core.events import ModelCalled, ModelFailed, Purpose
from retinue.core.situation import Situation
from retinue.engine.runtime.budget import OverBudget, reached
from retinue.engine.steps.replies import only_usage
from retinue.engine.steps.user_code import UserCode
from retinue.models.prices import Pricing, current_pricing
from retinue.models.prompt import Prompt
from retinue.models.replies import estimate_tokens, read_reply
from retinue.toolkit.values import as_text


@dataclass
class ForeignCall:
    """A call that the engine does not make itself."""

    model: str
    provider: str
    messages: list[BaseMessage]
    is_a_decision: bool = False
    """Whether a decision model takes it, such as the classifier of `AutoModeMiddleware`."""


@dataclass
class _InFlight:
    prompt: Prompt
    pricing: Pricing
    started: float


class CallMeter:
    """Counts the model calls of whatever is given its `handlers`. It works on the run's loop."""

    def __init__(
        self, code: UserCode, purpose: Purpose, before_a_call: Callable[[], None] = lambda: None
    ) -> None:
        self._step, self._purpose, self._before_a_call = code.step, purpose, before_a_call
        self._keeps_text = not code.is_guarded and purpose == "graph"
        self._calls: dict[UUID, _InFlight] = {}
        self._refusal: OverBudget | None = None
        self._callbacks = _AsyncCallbacks(self, code.step.scheduler.loop)
        self.handlers = [_BlockingCallbacks(self._callbacks), self._callbacks]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for late in self._callbacks.late:
            with suppress(OverBudget):
                await asyncio.wrap_future(late)
        for id in list(self._calls):
            await self.end(id, None)

    def raise_refusal(self, uncounted: int = 0) -> None:
        """Raise the budget's refusal again, since the metered code may have swallowed it."""
        most = self._step.view.limits.model_calls
        if uncounted and self._step.view.record.usage.model_calls + uncounted >= most:
            self._refusal = reached("model_calls", most)
        if self._refusal:
            raise self._refusal

    async def begin(self, id: UUID, call: ForeignCall) -> None:
        step, prompt = (
            self._step,
            Prompt(call.messages, Situation(self._step.task.agent, "", "", "")),
        )
        # Unless it is a nested team's or the agent's own model, nothing says where the call goes.
        own = step.member.models if self._purpose == "middleware" else ()
        known = (each.pricing for each in own if each.model_name == call.model)
        pricing = current_pricing.get() or next(
            known, Pricing(call.model, call.provider, address="")
        )
        called = ModelCalled(
            model=pricing.model or "model", provider=pricing.provider, purpose=self._purpose
        )
        if not self._refusal:
            self._before_a_call()
        await pricing.load(estimate=False)
        try:
            async with step.budget.reserve(called, estimate_tokens(prompt), pricing):
                step.add(called)
        except OverBudget as refusal:
            self._refusal = refusal
            raise
        self._calls[id] = _InFlight(prompt, pricing, time.monotonic())

    async def end(self, id: UUID, outcome: Any) -> None:
        """`outcome` is a message, what a decision model gave, or None for a failure."""
        if not (call := self._calls.pop(id, None)):
            return None
        if outcome is None:
            return self._step.add(ModelFailed(model=call.pricing.model, error="no reply"))
        if not isinstance(outcome, AIMessage):
            outcome = AIMessage("", usage_metadata=getattr(outcome, "usage", None))
        reply = read_reply(outcome, call.prompt, ())
        reply.model, reply.purpose = call.pricing.model, self._purpose
        reply.seconds = time.monotonic() - call.started
        reply.cost = call.pricing.cost(reply, estimate=self._step.view.limits.cost is not None)
        return self._step.add(reply if self._keeps_text else only_usage(reply))


class _AsyncCallbacks(AsyncCallbackHandler):
    raise_error = True

    def __init__(self, meter: CallMeter, loop: asyncio.AbstractEventLoop) -> None:
        self._meter, self._loop = meter, loop
        self._due: dict[UUID, tuple[ForeignCall, bool]] = {}
        self._begun: dict[UUID, Future[None] | None] = {}
        self.late: list[Future[None]] = []
        """The calls that were made while they blocked the run's loop, to be counted after."""

    def note(self, id: UUID, call: ForeignCall) -> None:
        """Note that a call is starting.

        In a thread with no loop it waits for the budget here, since a refusal from anywhere else
        would be ignored.
        """
        self._meter.raise_refusal(sum(not each.done() for each in self.late))
        try:
            self._due[id] = call, asyncio.get_running_loop() is self._loop
        except RuntimeError:
            asyncio.run_coroutine_threadsafe(self._meter.begin(id, call), self._loop).result()
            self._begun[id] = None

    async def on_chat_model_start(self, *_: Any, run_id: UUID, **__: Any) -> None:
        if due := self._due.pop(run_id, None):
            begun = asyncio.run_coroutine_threadsafe(self._meter.begin(run_id, due[0]), self._loop)
            blocks_the_run = due[1] and asyncio.get_running_loop() is not self._loop
            if not blocks_the_run:
                await asyncio.wrap_future(begun)
            self._begun[run_id] = begun if blocks_the_run else None

    async def on_chain_start(self, *_: Any, run_id: UUID, **__: Any) -> None:
        await self.on_chat_model_start(run_id=run_id)

    async def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        await self._end(run_id, getattr(response.generations[0][0], "message", None))

    async def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        await self._end(run_id, outputs)

    async def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        await self._end(run_id, None)

    async def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        await self._end(run_id, None)

    async def _end(self, id: UUID, outcome: Any) -> None:
        if id not in self._begun:
            return
        begun = self._begun.pop(id)
        ended = asyncio.run_coroutine_threadsafe(
            _after(begun, self._meter.end(id, outcome)), self._loop
        )
        if begun:
            self.late.append(ended)
        else:
            await asyncio.wrap_future(ended)


class _BlockingCallbacks(BaseCallbackHandler):
    """Notes calls in their own thread, since a blocking one ignores an async handler's error."""

    raise_error = run_inline = True

    def __init__(self, callbacks: _AsyncCallbacks) -> None:
        self._callbacks = callbacks

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **more: Any
    ) -> None:
        self._callbacks.note(run_id, ForeignCall(*_names(serialized, more), messages[0]))

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **more: Any) -> None:
        if more.get("run_type") == "llm":
            asked: list[BaseMessage] = [HumanMessage(as_text(inputs))]
            self._callbacks.note(run_id, ForeignCall(*_names({}, more), asked, is_a_decision=True))


def _names(serialized: Mapping[str, Any], more: Mapping[str, Any]) -> tuple[str, str]:
    about = more.get("metadata") or {}
    model = about.get("ls_model_name") or serialized.get("name", "model")
    return str(model), str(about.get("ls_provider", ""))


async def _after(first: Future[None] | None, work: Coroutine[Any, Any, None]) -> None:
    with suppress(OverBudget):
        if first:
            await asyncio.wrap_future(first)
    await work
