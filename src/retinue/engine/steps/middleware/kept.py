"""Keeping the calls that middleware has finished, since it runs again when its step is resumed."""

import copy
import json
import threading
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Self
from uuid import UUID

from langchain_core.caches import BaseCache
from langchain_core.decisions import BaseDecisionModel, ClassifierResponse
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, Generation
from langchain_core.runnables import RunnableLambda

from retinue.core.events import OutcomeKept
from retinue.core.values import digest_of
from retinue.engine.steps.meter import CallMeter, ForeignCall
from retinue.engine.steps.user_code import UserCode
from retinue.toolkit.values import as_storable, as_text

_OWN, _DECIDED = "own:", "decided:"
_FIELDS = AIMessage.model_fields.keys() - {"type"}


class KeptOutcomes:
    def __init__(self, code: UserCode) -> None:
        self._step, self._call = code.step, code.call.id if code.call else None
        self.earlier = [*code.step.task.kept.get(self._call, ())]
        self._held: list[OutcomeKept] | None = [] if code.is_guarded else None
        self._may_be_an_answer = False
        self._has_asked = bool(code.answers("middleware"))

    def take(self, key: str) -> Any:
        """What an earlier attempt got for this key, or None. Each is given once.

        An answer is about what came before its question. So once middleware has asked one, a
        call of the same kind will do, though it differs in such a thing as the time of day.
        """
        kind = key.rpartition(":")[0]
        found = [kept for kept in self.earlier if kept.key == key] or [
            kept for kept in self.earlier if self._has_asked and kept.key.rpartition(":")[0] == kind
        ]
        if not found:
            return None
        self.earlier.remove(found[0])
        return found[0].outcome

    def keep(self, key: str, outcome: Any, *, has_passed: bool = False) -> None:
        """Journal an outcome. Under a guard it may be the answer, and waits for `release`."""
        plain = as_storable(outcome)
        event = OutcomeKept(call=self._call, key=key, outcome=plain)
        if self._held is None or has_passed:
            self._step.add(event)
        elif not self._may_be_an_answer:
            self._held.append(event)

    def release(self) -> None:
        """Journal the held outcomes as a handler is called. Later ones may hold the answer."""
        self._may_be_an_answer = True
        while self._held:
            self._step.add(self._held.pop(0))


class OwnCalls(CallMeter):
    """Counts the model calls that middleware makes by itself, and keeps their replies.

    Callbacks cannot answer for a model, so a kept reply reaches it through LangChain's cache.
    """

    def __init__(self, code: UserCode, kept: KeptOutcomes) -> None:
        super().__init__(code, "middleware")
        self._kept, self._keys = kept, dict[UUID, str]()
        self.due: dict[UUID, tuple[ForeignCall, Any]] = {}
        """The calls that are about to look in the cache, each with its kept reply."""
        self._needs_cache = any(each.key.startswith(_OWN) for each in kept.earlier)

    async def __aenter__(self) -> Self:
        self._before = _current.set(self)
        if self._needs_cache:
            _CACHE.install()
        return self

    async def __aexit__(self, *error: object) -> None:
        _current.reset(self._before)
        if self._needs_cache:
            _CACHE.remove()
        await super().__aexit__(*error)

    async def begin(self, id: UUID, call: ForeignCall) -> None:
        key = (_DECIDED if call.is_a_decision else f"{_OWN}{call.model}:") + _digest(call)
        if not call.is_a_decision and (reply := self._kept.take(key)):
            self.due[id] = call, reply
        else:
            await super().begin(id, call)
            self._keys[id] = key

    async def end(self, id: UUID, outcome: Any) -> None:
        if made := self.due.pop(id, None):  # it streamed, or has no use for a cache
            await super().begin(id, made[0])
        await super().end(id, outcome)
        if outcome is not None and (key := self._keys.pop(id, None)):
            is_a_message = isinstance(outcome, AIMessage)
            self._kept.keep(key, outcome.model_dump(include=_FIELDS) if is_a_message else outcome)
            await self._step.journal.commit()


def with_kept_decisions(middleware: Any, kept: KeptOutcomes) -> Any:
    """A decision model has no cache, so a copy of its middleware is given what it decided."""
    models = {k: v for k, v in vars(middleware).items() if isinstance(v, BaseDecisionModel)}
    if not (models and any(each.key.startswith(_DECIDED) for each in kept.earlier)):
        return middleware

    def deciding(model: BaseDecisionModel) -> Any:
        def decide(asked: Any) -> Any:
            decided = kept.take(_DECIDED + digest_of([as_text(asked)], 32))
            return ClassifierResponse.model_validate(decided) if decided else model

        return RunnableLambda(decide)

    twin = copy.copy(middleware)
    vars(twin).update({name: deciding(model) for name, model in models.items()})
    return twin


def _digest(call: ForeignCall) -> str:
    return digest_of([message.content for message in call.messages], 32)


_current: ContextVar[OwnCalls | None] = ContextVar("retinue_own_calls", default=None)


class _KeptReplies(BaseCache):
    """Stands in for LangChain's cache while resumed middleware runs, and passes all else on."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._usual: BaseCache | None = None

    def install(self) -> None:
        with self._lock:
            self._users += 1
            if (usual := get_llm_cache()) is not self:
                self._usual = usual
                set_llm_cache(self)

    def remove(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and get_llm_cache() is self:
                set_llm_cache(self._usual)

    def lookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        if (calls := _current.get()) and calls.due:
            asked = digest_of([message["kwargs"]["content"] for message in json.loads(prompt)], 32)
            for id, (call, reply) in [*calls.due.items()]:
                if _digest(call) == asked:
                    del calls.due[id]
                    return [ChatGeneration(message=AIMessage(**reply))]
        return self._usual.lookup(prompt, llm_string) if self._usual else None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if self._usual:
            self._usual.update(prompt, llm_string, return_val)

    def clear(self, **options: Any) -> None:
        if self._usual:
            self._usual.clear(**options)


_CACHE = _KeptReplies()
