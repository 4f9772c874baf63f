"""An agent's turn as the helpers see it: the situation, its tools, and what it has done so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from retinue.core.situation import Situation

# The engine's own tools. The helpers use the first three where they fit, and never the rest.
_CONTROLS = {
    *("handoff", "delegate", "ask_user"),
    *("add_agent", "consult", "find_agents", "publish", "talk"),
    *("read_context", "read_result", "write_context"),
}


@dataclass(frozen=True)
class Function:
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    call: Call
    result: str
    failed: bool


@dataclass(frozen=True)
class Job:
    situation: Situation
    functions: Mapping[str, Function]
    outcomes: Sequence[Outcome]

    @property
    def tools(self) -> dict[str, Function]:
        """The agent's own tools."""
        return {name: tool for name, tool in self.functions.items() if name not in _CONTROLS}

    @property
    def work(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.call.name not in _CONTROLS]

    @property
    def answers(self) -> list[str]:
        """What the user has said in reply to questions."""
        own = [outcome.result for outcome in self.calls_to("ask_user") if not outcome.failed]
        return [*(exchange.reply for exchange in self.situation.answers), *own]

    @property
    def text(self) -> str:
        return " ".join([self.situation.brief or self.situation.request, *self.answers])

    @property
    def may_ask(self) -> bool:
        return "ask_user" in self.functions and not self.calls_to("ask_user")

    def calls_to(self, name: str) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.call.name == name]

    def reach(self, control: str) -> dict[str, str]:
        """The colleagues that `handoff` or `delegate` accepts, with their descriptions."""
        if control not in self.functions:
            return {}
        named = _agent_enum(self.functions[control].parameters)
        colleagues = self.situation.colleagues.items()
        return {name: about for name, about in colleagues if named is None or name in named}


def read_functions(tools: Sequence[Mapping[str, Any]]) -> dict[str, Function]:
    functions = [tool["function"] for tool in tools]
    return {
        f["name"]: Function(f["name"], f.get("description", ""), f.get("parameters", {}))
        for f in functions
    }


def read_outcomes(turns: Sequence[BaseMessage]) -> list[Outcome]:
    calls = {
        call["id"]: Call(call["name"], call["args"])
        for turn in turns
        if isinstance(turn, AIMessage)
        for call in turn.tool_calls
    }
    return [
        Outcome(calls[turn.tool_call_id], str(turn.text), turn.status == "error")
        for turn in turns
        if isinstance(turn, ToolMessage) and turn.tool_call_id in calls
    ]


def _agent_enum(schema: Mapping[str, Any]) -> list[str] | None:
    properties = schema.get("properties", {})
    if "subtasks" in properties:
        return _agent_enum(properties["subtasks"].get("items", {}))
    names: list[str] | None = properties.get("agent", {}).get("enum")
    return names
