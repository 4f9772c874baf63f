"""The tools as a small model can best choose among them. It still makes every choice itself.

Left free, such a model makes an answer up rather than call a tool, so its first move must be a
call, and answering is one more tool. And it picks a colleague far better by a tool's name than by
an argument of `handoff`. Its reply is read back as if it had been shown the usual tools.
"""

import re
from dataclasses import replace
from decimal import Decimal
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from retinue.core.events import ModelReplied
from retinue.core.names import SUPERVISOR
from retinue.core.schemas import function
from retinue.core.text import as_json, one_line
from retinue.models.prompt import Prompt

_SMALL_TALK = "small_talk", "Answer a greeting, thanks or a goodbye."
_REPLY = "reply", "Answer in words, if no other function is relevant."
_SUPERVISOR = "Takes a request that suits neither you nor any colleague"


class Guide:
    def __init__(self, prompt: Prompt) -> None:
        self._taken = set(prompt.tool_names)
        self._agents: dict[str, str] = {}
        tools = [shown for tool in prompt.tools for shown in self._shown(tool, prompt)]
        name, description = _SMALL_TALK if prompt.situation.agent == SUPERVISOR else _REPLY
        self._answer = self._free(name)
        # It is there in later turns too, so that the prompt's start stays the same.
        answer = function(self._answer, description, text={"type": "string"})
        self.prompt = replace(prompt, tools=[*tools, answer])

    def read_back(self, reply: ModelReplied) -> None:
        """Translate a reply to the usual tools. An answer or handoff beside other calls goes."""
        answers = [call for call in reply.calls if call.name == self._answer]
        reply.calls = [call for call in reply.calls if call.name != self._answer]
        if answers and not reply.calls:
            said = (value for call in answers for value in call.arguments.values())
            texts = (value if isinstance(value, str) else as_json(value) for value in said)
            reply.text = "\n\n".join(texts) or reply.text
        own = [call for call in reply.calls if call.name not in self._agents]
        passed = {call.name: call for call in reply.calls if call.name in self._agents}
        if own and self.prompt.situation.agent != SUPERVISOR:
            passed = {}
        reply.calls = [*passed.values(), *own]
        for call in reply.calls:
            if agent := self._agents.get(call.name):
                call.name, call.arguments = "handoff", {"agent": agent}
            elif call.name in self.prompt.need_approval:
                call.problem = call.problem or self._about_guesses(call.arguments)

    def _about_guesses(self, arguments: dict[str, Any]) -> str | None:
        """Names each number or single word that is nowhere in the prompt.

        That puts it in the next prompt, so a call that the model makes again goes through.
        """
        texts = [*(message.text for message in self.prompt.messages), as_json(self.prompt.tools)]
        known = " ".join(texts).casefold()
        guessed = {name: value for name, value in arguments.items() if _is_new(value, known)}
        if not guessed:
            return None
        return (
            f"the call was not made, since nobody gave you {as_json(guessed)}. Use ask_user to get "
            f"the {' and '.join(guessed)}, unless you worked it out from what the user said"
        )

    def _shown(self, tool: dict[str, Any], prompt: Prompt) -> list[dict[str, Any]]:
        """Return the tools that stand for one. A team too large to list keeps `handoff`."""
        offered, situation = tool["function"], prompt.situation
        if offered["name"] == "ask_user" and _asked_amiss(prompt):
            return []
        if offered["name"] != "handoff" or situation.unlisted:
            return [tool]
        names = offered["parameters"]["properties"]["agent"].get("enum", ())
        self._agents = {self._free(name): name for name in names}
        about = {SUPERVISOR: _SUPERVISOR, **situation.colleagues}
        return [function(name, one_line(about[agent], 500)) for name, agent in self._agents.items()]

    def _free(self, wanted: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)[:50]
        if name in self._taken:
            name = f"{name}_{len(self._taken)}"
        self._taken.add(name)
        return name


def _asked_amiss(prompt: Prompt) -> bool:
    """Return whether the model's question has just been refused. It would only ask it again."""
    turns = [message for message in prompt.messages if isinstance(message, AIMessage)]
    asked = {c["id"] for turn in turns[-1:] for c in turn.tool_calls if c["name"] == "ask_user"}
    last = prompt.messages[-1]
    return isinstance(last, ToolMessage) and last.tool_call_id in asked and last.status == "error"


def _is_new(value: Any, known: str) -> bool:
    """Return whether the text lacks a number or a single word. A comma has three readings."""
    if isinstance(value, str):
        return bool(re.fullmatch(r"[\w.@-]+", value)) and value.casefold() not in known
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    readings = " ".join([known, *(known.replace(",", instead) for instead in ("", "."))])
    numbers = re.findall(r"\d+(?:\.\d+)?(?:e[-+]\d{1,3})?", readings)
    return Decimal(str(abs(value))) not in map(Decimal, numbers)
