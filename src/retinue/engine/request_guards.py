"""The team's request guards, which see each text of a user's before it is queued or stored."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from retinue.core.caller import Caller
from retinue.core.events import QuestionAnswered
from retinue.core.guards import GuardStop, pass_guards
from retinue.core.limits import MAX_REQUEST_CHARS
from retinue.core.secrets import Redactor
from retinue.core.settings import TeamSettings
from retinue.core.situation import Exchange
from retinue.core.text import as_json
from retinue.engine.runtime.dependencies import Dependencies


class RequestGuards:
    def __init__(self, settings: TeamSettings, redactor: Redactor, who: Caller, deps: Any) -> None:
        """`deps` are the dependencies that the caller gave, if any."""
        self._guards, self._redactor = settings.guards.request, redactor
        self.wording = settings.wording
        self._caller = _with_deps(who, Dependencies(deps, settings.deps, lambda: who))

    async def text(self, text: str) -> str | GuardStop:
        text = self._redactor.text(text)
        said = await pass_guards(self._guards, "request", text, self._caller, self.wording)
        if isinstance(said, str) and (not said.strip() or len(said) > MAX_REQUEST_CHARS):
            said = GuardStop(reason="a request guard gave a text that is empty or too long")
        kept: str | GuardStop = self._redactor.scrub(said)
        return kept

    async def history(self, given: Sequence[Exchange]) -> list[Exchange]:
        """Guard a client's history, which has its user's texts as typed, also the refused ones."""
        passed = []
        for exchange in given:
            said = await self.text(exchange.said)
            kept = self.wording.withheld if isinstance(said, GuardStop) else said
            passed.append(replace(exchange, said=kept))
        return passed

    async def answers(self, given: Sequence[QuestionAnswered]) -> list[QuestionAnswered]:
        """Guard the answers that did not meet the guards in a queue or as a request."""
        is_due = [bool(self._guards and a.text and not (a.queued or a.request_id)) for a in given]
        return [await self._answer(a) if due else a for a, due in zip(given, is_due, strict=True)]

    async def _answer(self, answer: QuestionAnswered) -> QuestionAnswered:
        said: str | GuardStop
        if answer.is_json:
            stops: list[GuardStop] = []
            text = as_json(await self._value(json.loads(answer.text), stops))
            said = stops[0] if stops else text
        else:
            said = await self.text(answer.text)
        if isinstance(said, GuardStop):
            withheld = {"text": self.wording.withheld, "is_json": None, "stop": said}
            return answer.model_copy(update=withheld)
        return answer.model_copy(update={"text": said})

    async def _value(self, value: Any, stops: list[GuardStop]) -> Any:
        """Guard each text and number in a JSON answer, which keeps its shape for code."""
        if isinstance(value, dict):
            return {key: await self._value(each, stops) for key, each in value.items()}
        if isinstance(value, list):
            return [await self._value(each, stops) for each in value]
        if stops or isinstance(value, bool | None) or not (text := str(value)).strip():
            return value
        if isinstance(said := await self.text(text), GuardStop):
            stops.append(said)
            return None
        return value if not isinstance(value, str) and text in said else said


def _with_deps(who: Caller, deps: Dependencies) -> Callable[[], Awaitable[Caller]]:
    async def caller() -> Caller:
        return replace(who, deps=await deps.get())

    return caller
