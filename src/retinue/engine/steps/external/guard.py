"""What holds for an agent's own tools and prompts holds for a graph's LangChain ones too."""

import asyncio
import json
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolInvocationError

from retinue.core.events import GraphCalledTool
from retinue.core.secrets import PLACEHOLDER, PLACEHOLDER_ADVICE
from retinue.core.text import storable
from retinue.engine.steps.reuse import UNKNOWN_OUTCOME
from retinue.engine.steps.user_code import UserCode
from retinue.toolkit.values import as_text


class _NotMade(ToolInvocationError):
    """A call that was not made. By default a `ToolNode` shows its model only this kind of error."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)
        self.message = message


class GraphChecks(BaseCallbackHandler):
    raise_error = run_inline = True

    def __init__(self, code: UserCode) -> None:
        self._step, self._redactor = code.step, code.step.journal.redactor
        view, task = code.step.view, code.step.task
        # Nobody can be asked from here, so only a graph that asks for itself may use such a tool.
        approved = {q.question.tool for q in task.questions if q.answer and q.answer.approved}
        self._refused = {q.question.tool for q in view.refusals()} - approved
        noted = (getattr(each, "unsaved_calls", None) for each in reversed(task.checkpoints))
        self.earlier: dict[str, str | None] = next((n for n in noted if n is not None), {})
        """The calls that an earlier attempt made in nodes which now run again."""
        self.interrupts_of_tools: set[str] = set()
        self._not_met = dict(self.earlier)
        self._made: dict[UUID, tuple[str, str | None]] = {}

    def calls(self) -> dict[str, str | None]:
        """Return each call that may have taken effect, by id, with its result if it has one."""
        return self._not_met | dict(self._made.copy().values())

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **more: Any) -> None:
        if (name := serialized.get("name")) and name in self._refused:
            raise _NotMade(f"{name} was not called, since the user refused it earlier in the run")
        if PLACEHOLDER in input_str:
            raise _NotMade(f"the call was not made, since an argument {PLACEHOLDER_ADVICE}")
        if id := more.get("tool_call_id"):
            self._made[more["run_id"]] = id, self._not_met.get(id)
            if id in self._not_met:
                result = self._not_met.pop(id)
                raise _NotMade(UNKNOWN_OUTCOME if result is None else result)
        if self._step.view.record.started.trial:
            arguments = json.loads(storable(as_text(more.get("inputs") or {})))
            called, outermost = (
                GraphCalledTool(tool=str(name), arguments=arguments),
                self._step.outermost,
            )
            outermost.scheduler.loop.call_soon_threadsafe(outermost.add, called)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._made and isinstance(output, ToolMessage):
            self._made[run_id] = output.tool_call_id, storable(output.text)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if isinstance(error, GraphInterrupt):
            self.interrupts_of_tools.update(each.id for each in error.args[0])
        if not isinstance(error, asyncio.CancelledError):
            self._made.pop(run_id, None)

    def on_chat_model_start(
        self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **_: Any
    ) -> None:
        for message in (message for prompt in messages for message in prompt):
            if (content := self._redactor.scrub(message.content)) != message.content:
                message.content = content  # these are the very messages that are about to be sent
