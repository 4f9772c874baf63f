"""One AG-UI run, which is one turn: a run of the team's may span several."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

from ag_ui import core as ag
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

from retinue.core.errors import InputError
from retinue.core.events import ContextWritten
from retinue.core.run import Run
from retinue.core.text import as_json, storable
from retinue.core.validation import describe
from retinue.server.addresses import base_url
from retinue.server.ag_ui.incoming import AgUiRequest
from retinue.server.ag_ui.interrupts import interrupt_for
from retinue.server.ag_ui.messages import AgUiEvents, ClientMessages
from retinue.server.chat.connection import WhileConnected, event_stream
from retinue.server.chat.replies import as_one_question, files_note, reply_text, wording_of
from retinue.server.chat.turn import ChatTurn
from retinue.server.folds import Standing
from retinue.server.refusals import explained
from retinue.server.service import Service


class AgUiEndpoint:
    def __init__(self, service: Service) -> None:
        self._service = service

    def run(self, request: Request, body: dict[str, Any]) -> Response:
        try:
            # What is sent back must be text that JSON in UTF-8 can hold.
            given = ag.RunAgentInput.model_validate_json(storable(as_json(body)))
        except ValidationError as error:
            raise InputError(f"The body is no RunAgentInput: {describe(error)}") from None
        return WhileConnected(self._respond(request, given))

    @asynccontextmanager
    async def _respond(self, request: Request, given: ag.RunAgentInput) -> AsyncIterator[Response]:
        owner = request.scope["owner"]
        with self._service.reading.place_for_a_stream(owner):
            async with ChatTurn(self._service, owner, base_url(request)) as turn:
                await (asked := AgUiRequest(turn, given)).begin()
                async with event_stream(AgUiRun(turn, given, asked).encoded()) as response:
                    yield response


class AgUiRun:
    def __init__(self, turn: ChatTurn, given: ag.RunAgentInput, asked: AgUiRequest) -> None:
        self._turn, self._given, self._asked = turn, given, asked
        self._messages = ClientMessages(given.messages, asked.resumed_calls)
        self._ids: dict[str, Any] = {"thread_id": given.thread_id, "run_id": given.run_id}

    async def encoded(self) -> AsyncGenerator[str | None, None]:
        try:
            async with aclosing(self._events()) as events:
                async for some in events:
                    for event in some:
                        yield event.model_dump_json(by_alias=True)
                    yield None
        except Exception as error:
            yield ag.RunErrorEvent(message=explained(error).detail).model_dump_json(by_alias=True)

    async def _events(self) -> AsyncGenerator[list[ag.BaseEvent], None]:
        turn, messages = self._turn, self._messages
        about = {"retinue": {"run": turn.run}}
        started = ag.RunStartedEvent(
            **self._ids, protocol_version=ag.PROTOCOL_VERSION, metadata=about
        )
        yield [started, *(event for text in turn.missed for event in messages.say(text))]
        async with aclosing(turn.events(self._asked.since)) as events:
            async for some in events:
                yield [shown for event in some for shown in messages.hear(event)]
                if any(isinstance(event, ContextWritten) and event.task for event in some):
                    yield [self._state(await turn.service.get(turn.owner, turn.run))]
        now = await turn.rest()
        last = [*self._ending(now)]
        await self._asked.leave_bookmark(messages.all, now)
        yield last

    def _ending(self, now: Standing) -> AgUiEvents:
        turn, run, messages = self._turn, now.run, self._messages
        text = reply_text(now, turn.server)
        if run.status == "needs_input":  # so that the questions stay in the conversation
            asked = [each for each in run.questions if each.kind == "question"]
            text = as_one_question(asked, wording_of(now)) if asked else ""
        has_text = run.status not in ("failed", "cancelled")
        yield from messages.say(text if has_text else "", run.tasks[0].agent)
        yield from messages.say(files_note(now, turn.server))
        yield self._state(run)
        if messages.is_outdated or run.questions:
            yield ag.MessagesSnapshotEvent(messages=messages.all)
        used = turn.usage(now)
        usage = ag.TokenUsage(
            input_tokens=used.input_tokens,
            output_tokens=used.output_tokens,
            total_tokens=used.input_tokens + used.output_tokens,
            cached_input_tokens=used.cached_tokens,
        )
        if run.status == "failed":
            yield ag.RunErrorEvent(message=text, code=run.status, usage=[usage])
        else:
            about = {"retinue": {"run": run.id, "status": run.status}}
            yield ag.RunFinishedEvent(
                **self._ids,
                outcome=self._outcome(now),
                result=run.data,
                usage=[usage],
                metadata=about,
            )

    def _outcome(self, now: Standing) -> ag.RunFinishedOutcome:
        if now.run.questions:
            interrupts = [interrupt_for(self._turn, now, each) for each in now.run.questions]
            return ag.RunFinishedInterruptOutcome(interrupts=interrupts)
        if now.run.status == "cancelled":
            return ag.RunFinishedCancelledOutcome()
        return ag.RunFinishedSuccessOutcome()

    def _state(self, run: Run) -> ag.StateSnapshotEvent:
        """The client's own keys stay, beside the team's."""
        return ag.StateSnapshotEvent(snapshot=(self._given.state or {}) | run.context)
