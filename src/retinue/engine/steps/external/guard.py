"""What holds for an agent's own tools and prompts holds for a graph's LangChain ones too."""

import json
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage

from retinue.core.events import GraphCalledTool
from retinue.core.secrets import PLACEHOLDER, PLACEHOLDER_ADVICE
from retinue.core.text import storable
from retinue.engine.steps.user_code import UserCode
from retinue.toolkit.values import as_text


class GraphChecks(BaseCallbackHandler):
    raise_error = run_inline = True

    def __init__(self, code: UserCode) -> None:
        self._step, self._redactor = code.step, code.step.journal.redactor
        view, task = code.step.view, code.step.task
        # Nobody can be asked from here, so only a graph that asks for itself may use such a tool.
        approved = {q.question.tool for q in task.questions if q.answer and q.answer.approved}
        self._refused = {q.question.tool for q in view.refusals()} - approved

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **more: Any) -> None:
        if (name := serialized.get("name")) and name in self._refused:
            raise ValueError(f"{name} was not called, since the user refused it earlier in the run")
        if PLACEHOLDER in input_str:
            raise ValueError(f"the call was not made, since an argument {PLACEHOLDER_ADVICE}")
        if self._step.view.record.started.trial:
            arguments = json.loads(storable(as_text(more.get("inputs") or {})))
            called, outermost = (
                GraphCalledTool(tool=str(name), arguments=arguments),
                self._step.outermost,
            )
            outermost.scheduler.loop.call_soon_threadsafe(outermost.add, called)

    def on_chat_model_start(
        self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **_: Any
    ) -> None:
        for message in (message for prompt in messages for message in prompt):
            if (content := self._redactor.scrub(message.content)) != message.content:
                message.content = content  # these are the very messages that are about to be sent
