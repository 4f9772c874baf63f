"""What holds for an agent's own tools and prompts holds for a graph's LangChain ones too."""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage

from retinue.core.secrets import PLACEHOLDER, PLACEHOLDER_ADVICE
from retinue.engine.runtime.step import Step


class GraphChecks(BaseCallbackHandler):
    raise_error = run_inline = True

    def __init__(self, step: Step) -> None:
        self._redactor = step.journal.redactor
        # Nobody can be asked from here, so only a graph that asks for itself may use such a tool.
        approved = {q.question.tool for q in step.task.questions if q.answer and q.answer.approved}
        self._refused = {q.question.tool for q in step.view.refusals()} - approved

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **_: Any) -> None:
        if (name := serialized.get("name")) and name in self._refused:
            raise ValueError(f"{name} was not called, since the user refused it earlier in the run")
        if PLACEHOLDER in input_str:
            raise ValueError(f"the call was not made, since an argument {PLACEHOLDER_ADVICE}")

    def on_chat_model_start(
        self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **_: Any
    ) -> None:
        for message in (message for prompt in messages for message in prompt):
            if (content := self._redactor.scrub(message.content)) != message.content:
                message.content = content  # these are the very messages that are about to be sent
