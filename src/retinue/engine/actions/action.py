"""An action is a tool that works on the run itself, such as `handoff`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from retinue.core.errors import Mistake
from retinue.core.events import Fault, QuestionAnswered, SourcesRead, ToolFinished
from retinue.core.limits import MAX_REQUEST_CHARS
from retinue.core.source import Source
from retinue.core.task_record import CallRecord, TaskRecord
from retinue.core.text import as_json
from retinue.engine.runtime.step import Step
from retinue.engine.runtime.view import RunView
from retinue.engine.wiring.member import Member
from retinue.models.repair import as_meant

Schema = dict[str, Any]

STRING: Schema = {"type": "string"}
STRINGS: Schema = {"type": "array", "items": STRING}


class CallWaits(Exception):
    """A call has no more to do now: it has asked a question, or the gate has finished it."""


@dataclass(frozen=True)
class ToolUse:
    """One call of a tool or an action, while it is being carried out."""

    step: Step
    call: CallRecord
    changed: dict[str, Any] | None = None
    """The arguments that middleware has put in place of the model's."""

    @property
    def task(self) -> TaskRecord:
        return self.step.task

    @property
    def view(self) -> RunView:
        return self.step.view

    @property
    def member(self) -> Member:
        return self.step.member

    @property
    def approval(self) -> QuestionAnswered | None:
        return asked.answer if (asked := self.call.approval) else None

    @property
    def arguments(self) -> dict[str, Any]:
        """The call's arguments, as the model wrote them or as a person then approved them."""
        return asked.arguments if (asked := self.call.approval) else self.as_written

    @property
    def as_written(self) -> dict[str, Any]:
        written = self.call.arguments if self.changed is None else self.changed
        if not (tool := self.member.tools.get(self.call.name)):
            return written
        given = {name: value for name, value in written.items() if name not in tool.withheld}
        return as_meant(given, tool.parameters)

    def text(self, name: str, *, optional: bool = False) -> str:
        value = self.arguments.get(name)
        text = "" if value is None else value if isinstance(value, str) else as_json(value)
        if not text.strip() and not optional:
            raise Mistake(f"{name} is missing")
        if len(text) > MAX_REQUEST_CHARS:
            raise Mistake(f"{name} is over {MAX_REQUEST_CHARS:,} characters long")
        return text

    def texts(self, name: str) -> list[str]:
        value = self.arguments.get(name) or []
        return [str(item) for item in (value if isinstance(value, list) else [value])]

    async def note_sources(self, sources: Sequence[Source], unread: dict[str, str]) -> None:
        """Journal what the call has read, in a nested team also for the outermost run."""
        if sources or unread:
            self.step.add(SourcesRead.of(sources, unread))
            if self.step.outer:
                await self.step.add_to_outermost(SourcesRead.of(sources, unread))

    def finish(self, result: str, fault: Fault | None = None) -> None:
        self.finish_with(
            ToolFinished(call=self.call.id, tool=self.call.name, result=result, fault=fault)
        )

    def finish_with(self, finished: ToolFinished) -> None:
        if (asked := self.call.approval) and asked.is_edited:
            changes = f"(The user changed the arguments to {as_json(self.arguments)}.)"
            finished.result = f"{changes}\n{finished.result}"
        self.step.add(finished)


@dataclass(frozen=True)
class Action:
    run: Callable[[ToolUse], Awaitable[str | None]]
    """Gives the result; or None, to be run again once its questions or subtasks are through."""
    schema: Callable[[RunView, TaskRecord], Schema]
    slow: bool = False
    """Whether the action waits for something outside the run, and so may not hold the journal."""
    review: Callable[[ToolUse], str] | None = None
    """Words the question to whoever must approve it. It raises `Mistake` as `run` would."""


def one_of(names: Sequence[str], most: int) -> Schema:
    return {"type": "string", "enum": list(names)} if 0 < len(names) <= most else STRING
