"""A `RunAgentInput`, as a request on its thread or as answers to its interrupts."""

import re
from collections.abc import Sequence
from typing import Any

from ag_ui import core as ag
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage

from retinue.core.errors import InputError
from retinue.core.identity import Identity
from retinue.core.run import RunSummary
from retinue.engine.inputs import checked_id, checked_user
from retinue.server.ag_ui.interrupts import answer_in, entries_for, may_answer, tool_call_id
from retinue.server.bodies import ChatSubmission
from retinue.server.chat.bookmarks import Bookmark
from retinue.server.chat.replies import answerable
from retinue.server.chat.transcript import ChatTranscript, check_length, digest_of
from retinue.server.chat.turn import ChatTurn
from retinue.server.folds import Standing
from retinue.storage.stored_runs import thread_of

_SAID_LATER = re.compile(r"\n\((?:Asked|Then added): ")


class AgUiRequest:
    def __init__(self, turn: ChatTurn, given: ag.RunAgentInput) -> None:
        check_length(given.messages)
        if not isinstance(given.state, dict | None):
            raise InputError("The state must be an object, since it holds the team's shared keys.")
        props = given.forwarded_props if isinstance(given.forwarded_props, dict) else {}
        if not isinstance(props.get("user"), str | int | None):
            raise InputError("forwardedProps.user names the run's user, so give it as a text.")
        self._turn, self._given, self._user = turn, given, checked_user(props.get("user"))
        self._thread = checked_id(given.thread_id, "thread")
        self.since: int | None = None
        """For a resume, the event after which the client may have missed something."""
        self.resumed_calls: list[str] = []
        """The calls whose approvals it answers, which an earlier run has shown the client."""

    async def begin(self) -> None:
        turn, resume = self._turn, self._given.resume or []
        runs = await thread_of(turn.service.store, Identity(turn.owner, self._user), self._thread)
        last = await turn.service.reading.standing(turn.owner, runs[-1].id) if runs else None
        if last and (entries := entries_for(last, resume)):
            await self._resume(last, entries, runs)
        elif resume and not self._has_news(last):
            raise InputError("resume names no interrupt of this thread's last run.")
        else:
            await self._say(runs, last)

    async def leave_bookmark(self, messages: Sequence[ag.Message], now: Standing) -> None:
        name = self._name(digest_of(as_langchain(messages)))
        await self._turn.bookmarks.put(name, self._turn.bookmark(now))

    async def _resume(
        self, last: Standing, entries: dict[str, ag.ResumeEntry], runs: Sequence[RunSummary]
    ) -> None:
        turn = self._turn
        asked = [question for question in last.run.questions if question.id in entries]
        abandoned = [each for each in asked if entries[each.id].status == "cancelled"]
        answers = {
            each.id: answer_in(entries[each.id], each)
            for each in asked
            if each not in abandoned or (each.kind == "approval" and may_answer(turn, each))
        }
        if any(each.kind == "question" for each in abandoned):
            await turn.service.cancel(turn.owner, last.run.id)  # it cannot go on without one
            answers = {}
        if self._has_news(last):
            if not answers:
                return await self._say(runs, None)
            await self._tell(last, self._transcript())
        assert last.record
        put = [last.record.questions[id] for id in entries]
        self.since = max(each.seq for each in put)
        self.resumed_calls = [
            tool_call_id(last.run.id, each.question.task, each.call)
            for each in put
            if each.call and each.question.kind == "approval"
        ]
        return await turn.answer(last, answers, tokens=True)

    async def _say(self, runs: Sequence[RunSummary], last: Standing | None) -> None:
        turn, transcript = self._turn, self._transcript()
        bookmark = await turn.bookmarks.get(self._name(transcript.before))
        follows = _follows_thread(transcript, bookmark, runs)
        if follows and last:
            own = [each for each in last.run.questions if may_answer(turn, each)]
            if own != answerable(own):  # only `resume` answers the others, so they are put again
                return await self._tell(last, transcript)
        keys, state = turn.service.runner.roster.shared_keys, self._given.state or {}
        files = transcript.files(only_new=follows)
        wanted = ChatSubmission(
            request=transcript.request,
            thread=self._thread,
            user=self._user,
            context={key: value for key, value in state.items() if key in keys},
            files=await turn.service.uploads.receive_inline(turn.owner, files),
            history=None if follows else transcript.history,
            instructions=transcript.instructions,
            tokens=True,
        )
        return await turn.say(wanted, bookmark if follows else None)

    async def _tell(self, last: Standing, transcript: ChatTranscript) -> None:
        has_files = bool(transcript.files(only_new=True))
        await self._turn.tell(last, transcript.request, has_files=has_files)

    def _has_news(self, last: Standing | None) -> bool:
        """Whether the messages end with a request that the thread has not had."""
        if not self._given.messages or self._given.messages[-1].role != "user":
            return False
        transcript = self._transcript()
        return bool(transcript.history) and not (last and transcript.request in _said_to(last))

    def _transcript(self) -> ChatTranscript:
        context = [f"{each.description}: {each.value}" for each in self._given.context or ()]
        return ChatTranscript([*as_langchain(self._given.messages), *map(SystemMessage, context)])

    def _name(self, digest: str) -> object:
        return "ag-ui", self._user, self._thread, digest


def _said_to(now: Standing) -> set[str]:
    """The run's request, and what its user has answered or added since."""
    said = {now.run.request}
    if record := now.record:
        said |= {each.answer.text for each in record.questions.values() if each.answer}
        said |= {each.text for each in record.user_messages}
    return said


def _follows_thread(
    transcript: ChatTranscript, bookmark: Bookmark | None, runs: Sequence[RunSummary]
) -> bool:
    """False if the client's history is another: new to the server, edited, or wound back."""
    if not runs:
        return False
    if transcript.history:
        return bookmark is not None and bookmark.run == runs[-1].id
    # A client may leave the history to the thread. Its first request again is Regenerate.
    return _SAID_LATER.split(runs[0].request)[0] != transcript.request


def as_langchain(messages: Sequence[ag.Message]) -> list[AnyMessage]:
    """Without tool calls and their results, which the thread has for the agent that made them."""
    converted: list[AnyMessage] = []
    for message in messages:
        if isinstance(message, ag.UserMessage):
            given = message.content
            converted.append(
                HumanMessage(given if isinstance(given, str) else [*map(_block, given)])
            )
        elif isinstance(message, ag.AssistantMessage):
            converted.append(AIMessage(message.content or ""))
        elif isinstance(message, ag.SystemMessage | ag.DeveloperMessage):
            converted.append(SystemMessage(message.content))
    return converted


def _block(part: ag.ContentPart) -> dict[str, Any]:
    if isinstance(part, ag.TextPart):
        return {"type": "text", "text": part.text}
    kind, source = "image" if part.type == "image" else "file", part.source
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    about = {"type": kind, "filename": str(name or "")}
    if isinstance(source, ag.DataSource):
        return about | {"base64": source.value, "mime_type": source.mime_type}
    if isinstance(source, ag.UrlSource) and source.value.startswith("data:"):
        return about | {"url": source.value}
    # The protocol forbids failing the run for it, so the agent is told instead.
    return {"type": "text", "text": f"(A linked {part.type} was left out. Only bytes are read.)"}
