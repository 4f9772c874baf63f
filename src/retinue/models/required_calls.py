"""Holding a model to a tool call, since a small one would rather make an answer up.

It still chooses freely: answering is then one more tool.
"""

from dataclasses import replace

from retinue.core.events import ModelReplied
from retinue.models.prompt import Prompt


def as_required(prompt: Prompt) -> Prompt:
    """The tool is there in every turn, so that the prompt's start stays the same."""
    if not prompt.answer_tool:
        return prompt
    return replace(prompt, tools=[*prompt.tools, prompt.answer_tool])


def read_answer(reply: ModelReplied, prompt: Prompt) -> None:
    """Beside other calls an answer comes too early, and is dropped."""
    name = prompt.answer_tool and prompt.answer_tool["function"]["name"]
    answers = [call for call in reply.calls if call.name == name]
    reply.calls = [call for call in reply.calls if call.name != name]
    if answers and not reply.calls:
        reply.text = "\n\n".join(str(call.arguments.get("text") or "") for call in answers).strip()
