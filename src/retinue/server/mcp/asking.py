"""One call of the tool `ask`."""

from contextlib import aclosing, suppress
from itertools import count
from typing import Annotated, Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, Field, ValidationError

from retinue.core.errors import InputError
from retinue.core.events import Event, HandedOff, Progress, TaskChanged, ToolStarted
from retinue.core.run import Question
from retinue.core.text import as_json, one_line
from retinue.engine.inputs import checked_id
from retinue.server.bodies import ChatSubmission
from retinue.server.chat.turn import MAX_WAITING, ChatTurn
from retinue.server.folds import Standing
from retinue.server.mcp.elicitation import answers_in, form_for, shows_forms
from retinue.server.mcp.tool import AskArguments, result_of
from retinue.server.names import random_id

MAX_FORMS_AT_ONCE = 20

AskResult = types.CallToolResult | types.InputRequiredResult


class AskState(BaseModel):
    """What a client brings back with its forms. It grants nothing, so it needs no seal."""

    run: str
    shown: list[str] = []
    """The questions that the user has had a form for. None is put twice."""
    missed: list[str] = []
    waiting: Annotated[list[str], Field(max_length=MAX_WAITING)] = []


class Asking:
    def __init__(self, turn: ChatTurn, context: ServerRequestContext[Any]) -> None:
        self._turn, self._context, self._steps = turn, context, count(1)

    async def ask(self, asked: AskArguments, params: types.CallToolRequestParams) -> AskResult:
        turn, dispatcher = self._turn, self._turn.service.dispatcher
        if params.request_state is None:
            thread = checked_id(asked.thread or random_id(), "thread")
            with dispatcher.attending(thread):
                bookmark = await turn.bookmarks.get(("mcp", thread))
                await turn.say(ChatSubmission(request=asked.request, thread=thread), bookmark)
                state = AskState(run=turn.run, missed=turn.missed, waiting=turn.waiting)
                return await self._see_through(state)
        try:
            state = AskState.model_validate_json(params.request_state)
        except ValidationError:
            raise InputError(
                "That requestState is not this server's. Call again without it."
            ) from None
        now = await turn.service.reading.standing(turn.owner, state.run)
        turn.missed, turn.waiting = state.missed, state.waiting
        with dispatcher.attending(now.run.thread):
            await turn.answer(now, answers_in(params.input_responses or {}, now.run.questions))
            return await self._see_through(state)

    async def _see_through(self, state: AskState) -> AskResult:
        turn = self._turn
        while True:
            now = await self._follow()
            await turn.bookmarks.put(("mcp", now.run.thread), turn.bookmark(now))
            if not (questions := self._for_forms(now, state)):
                return result_of(now, turn.reply(now))
            state.shown += [question.id for question in questions]
            if self._context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                forms: Any = {q.id: types.ElicitRequest(params=form_for(q)) for q in questions}
                return types.InputRequiredResult(
                    input_requests=forms, request_state=state.model_dump_json()
                )
            results = {question.id: await self._elicit(question) for question in questions}
            now = await turn.service.reading.standing(turn.owner, turn.run)
            await turn.answer(now, answers_in(results, questions))

    async def _follow(self) -> Standing:
        async with aclosing(self._turn.events()) as events:
            async for some in events:
                for message in filter(None, map(_as_progress, some)):
                    await self._context.session.report_progress(next(self._steps), None, message)
        return await self._turn.rest()

    def _for_forms(self, now: Standing, state: AskState) -> list[Question]:
        if not shows_forms(self._context.session.client_capabilities):
            return []
        approves = self._turn.service.approvers.may_approve(self._turn.owner, now.owner)
        new = (each for each in now.run.questions if each.id not in state.shown)
        return [each for each in new if approves or each.kind != "approval"][:MAX_FORMS_AT_ONCE]

    async def _elicit(self, question: Question) -> types.ElicitResult | None:
        """Before 2026-07-28, the server asks while the call is open."""
        form, context = form_for(question), self._context
        with suppress(MCPError, ValidationError):  # then the question stays open
            return await context.session.elicit_form(
                form.message, form.requested_schema, context.request_id
            )
        return None


def _as_progress(event: Event) -> str | None:
    match event:
        case HandedOff():
            return f"{event.to} has the task"
        case ToolStarted():
            return f"{event.agent} calls {event.tool}"
        case TaskChanged() if event.parent:
            return f"{event.agent} ({event.task}): {event.status}"
        case Progress():
            return one_line(event.data if isinstance(event.data, str) else as_json(event.data), 200)
    return None
