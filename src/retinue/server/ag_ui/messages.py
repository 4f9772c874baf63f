"""A run's events as a client's messages: the root task's text, and the agents' tool calls."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ag_ui import core as ag

from retinue.core import events
from retinue.core.record import ROOT
from retinue.core.text import as_json
from retinue.server.ag_ui.interrupts import tool_call_id
from retinue.server.names import random_id

AgUiEvents = Iterator[ag.BaseEvent]


class ClientMessages:
    """Keeps the list that the client has, so that text which is thrown away can be taken back."""

    def __init__(self, given: Sequence[ag.Message], resumed_calls: Iterable[str]) -> None:
        self.all = [*given]
        self.is_outdated = False
        """Whether the client has a message that is no longer in `all`."""
        assistants = (each for each in given if isinstance(each, ag.AssistantMessage))
        self._calls = {call.id for each in assistants for call in each.tool_calls or ()}
        self._calls.update(resumed_calls)
        self._results = {each.tool_call_id for each in given if isinstance(each, ag.ToolMessage)}
        self._draft: ag.AssistantMessage | None = None
        """The latest text, until it proves to be the answer or to lead up to a call."""
        self._pieces: list[str] | None = None
        """Those of the draft, while it is being written."""

    def hear(self, event: events.Event) -> AgUiEvents:
        match event:
            case events.Token() if event.task == ROOT:
                yield from self._write(event.text, event.agent)
            case events.ModelReplied() | events.ModelFailed() if event.task == ROOT:
                was_open = self._pieces is not None
                yield from self._close()
                if was_open and self._draft and _leads_up_to_calls(event, self._draft):
                    self._draft = None
            case events.ToolStarted():
                yield from self._call(event, event.call, event.tool, event.arguments)
            case events.QuestionAsked(question=asked) if event.call and asked.kind == "approval":
                yield from self._call(event, event.call, asked.tool or "", asked.arguments or {})
            case events.ToolFinished():
                yield from self._result(event)

    def say(self, text: str, agent: str | None = None) -> AgUiEvents:
        """Give a text that stands. If it is the draft, the client has it already."""
        yield from self._close()
        if not (self._draft and (self._draft.content or "").strip() == text.strip()):
            self._take_back()
            yield from self._write(text, agent)
            yield from self._close()
        self._draft = None

    def _write(self, text: str, agent: str | None) -> AgUiEvents:
        if not text:
            return
        if self._pieces is None or not self._draft:
            self._take_back()
            self._draft, self._pieces = ag.AssistantMessage(id=random_id(), name=agent), []
            self.all.append(self._draft)
            yield ag.TextMessageStartEvent(message_id=self._draft.id, role="assistant", name=agent)
        self._pieces.append(text)
        yield ag.TextMessageContentEvent(message_id=self._draft.id, delta=text)

    def _close(self) -> AgUiEvents:
        if self._draft and self._pieces is not None:
            self._draft.content, self._pieces = "".join(self._pieces), None
            yield ag.TextMessageEndEvent(message_id=self._draft.id)

    def _take_back(self) -> None:
        if self._draft:
            self.all = [each for each in self.all if each is not self._draft]
            self._draft, self.is_outdated = None, True

    def _call(
        self, event: events.Event, call: str, tool: str, arguments: dict[str, Any]
    ) -> AgUiEvents:
        if (id := tool_call_id(event.run, event.task, call)) in self._calls:
            return
        self._calls.add(id)
        function = ag.FunctionCall(name=tool, arguments=as_json(arguments))
        message = ag.AssistantMessage(
            id=random_id(), tool_calls=[ag.ToolCall(id=id, function=function)]
        )
        self.all.append(message)
        yield ag.ToolCallStartEvent(
            tool_call_id=id, tool_call_name=tool, parent_message_id=message.id
        )
        yield ag.ToolCallArgsEvent(tool_call_id=id, delta=function.arguments)
        yield ag.ToolCallEndEvent(tool_call_id=id)

    def _result(self, event: events.ToolFinished) -> AgUiEvents:
        id = tool_call_id(event.run, event.task, event.call)
        if id in self._results or id not in self._calls:
            return
        self._results.add(id)
        self.all.append(
            message := ag.ToolMessage(id=random_id(), tool_call_id=id, content=event.result)
        )
        yield ag.ToolCallResultEvent(
            message_id=message.id, tool_call_id=id, content=event.result, role="tool"
        )


def _leads_up_to_calls(event: events.Event, draft: ag.AssistantMessage) -> bool:
    if not isinstance(event, events.ModelReplied) or event.flaw:
        return False
    return bool(event.calls) and event.text.strip() == (draft.content or "").strip()
