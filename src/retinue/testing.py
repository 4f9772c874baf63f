"""A model that follows a script, for tests of teams.

model = ScriptedModel({
    "supervisor": [handoff("billing")],
    "billing": [call("refund", order=42), "Refunded."],
})
"""

import asyncio
import inspect
import json
import re
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCall
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from retinue.core.errors import InputError
from retinue.core.threads import wait_for
from retinue.engine.replay.rerun import replay
from retinue.models.prompt import current_situation
from retinue.sources import find_team
from retinue.storage.open import IN_MEMORY
from retinue.storage.stored_runs import import_run
from retinue.team import Team

__all__ = ["ScriptedModel", "Seen", "ask_user", "assert_replays", "call", "delegate", "handoff"]


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """Return a scripted turn that calls `tool` with these `arguments`."""
    return ToolCall(name=tool, args=arguments, id=None, type="tool_call")


def handoff(agent: str, note: str = "") -> ToolCall:
    """Return a scripted turn that hands the task to `agent`, with a `note`."""
    return call("handoff", agent=agent, note=note)


def ask_user(question: str) -> ToolCall:
    """Return a scripted turn that puts `question` to the user."""
    return call("ask_user", question=question)


def delegate(*subtasks: Mapping[str, Any] | Sequence[Any]) -> ToolCall:
    """Return a scripted turn that delegates a plan of `subtasks`.

    Each is a dict, or a tuple `(id, agent, task)` or `(id, agent, task, needs)`.
    """
    keys = ("id", "agent", "task", "needs")
    plan = [
        dict(s) if isinstance(s, Mapping) else dict(zip(keys, s, strict=False)) for s in subtasks
    ]
    return call("delegate", subtasks=plan)


def assert_replays(team: Team | str, recording: str | PathLike[str]) -> None:
    """Fail if `team` departs from the `recording` that `retinue replay --export` wrote.

    A text names the team as `--team` does, from the recording's folder.
    """
    path = Path(recording)
    run, learned = import_run(path.read_text("utf-8"))
    found = (
        find_team(team, store=IN_MEMORY, folder=path.parent)
        if isinstance(team, str)
        else team._rebuilt("", None, IN_MEMORY, IN_MEMORY)
    )
    for text, agent in learned:  # they lived in the store that the run was exported from
        with suppress(InputError):
            found.examples.accept(found.examples.correct(text, agent).id)
    if difference := wait_for(replay(found._runner.roster, run)):
        raise AssertionError(str(difference))


@dataclass(frozen=True)
class Seen:
    """What the model was shown in one call."""

    agent: str
    """The agent whose turn it is."""
    task: str
    """The id of that agent's task."""
    messages: Sequence[BaseMessage]
    """The prompt."""
    tools: Mapping[str, Any]
    """Name to JSON Schema."""

    @property
    def text(self) -> str:
        """All of the messages as one text."""
        return "\n".join(str(message.text) for message in self.messages)

    @property
    def last(self) -> str:
        """The text of the last message."""
        return str(self.messages[-1].text)


class ScriptedModel(BaseChatModel):
    """Gives the turns of a script, and fails the test when it is asked for one that is not there.

    The script is a list of turns, or maps task ids and agents' names to such lists. A turn is a
    text, a call, a list of calls, an `AIMessage`, an exception to raise, or a function (async
    too) from `Seen` to any of those. A function in place of a list takes every turn.
    """

    delay: float = 0
    """Seconds that each call takes."""

    _scripts: dict[str, Any] = PrivateAttr()
    _seen: list[Seen] = PrivateAttr(default_factory=list)

    def __init__(self, script: Any, *, delay: float = 0) -> None:
        super().__init__(delay=delay)
        scripts = script if isinstance(script, Mapping) else {"*": script}
        self._scripts = {
            key: turns if callable(turns) else deque(turns if isinstance(turns, list) else [turns])
            for key, turns in scripts.items()
        }

    @property
    def seen(self) -> list[Seen]:
        """Every call so far, in order."""
        return self._seen

    def assert_finished(self) -> None:
        """Raise `AssertionError` if the script has turns that were not used."""
        unused = {
            key: list(turns)
            for key, turns in self._scripts.items()
            if not callable(turns) and turns
        }
        if unused:
            raise AssertionError(f"The script has unused turns: {unused}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.assert_finished()

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[Any, AIMessage]:
        """Bind `tools`, as any chat model does. A script has no use for other `options`."""
        is_a_schema = [not isinstance(t, dict) or t.get("type") == "object" for t in tools]
        pairs = zip(tools, is_a_schema, strict=True)
        return self.bind(tools=[convert_to_openai_tool(t) if schema else t for t, schema in pairs])

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return wait_for(self._agenerate(messages, **options))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return ChatResult(
            generations=[ChatGeneration(message=await self._reply(messages, **options))]
        )

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        reply = await self._reply(messages, **options)
        for word in re.findall(r"\S+\s*|\s+", str(reply.text)):
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        written = [{**c, "args": json.dumps(c["args"])} for c in reply.tool_calls]
        calls: list[Any] = [*written, *reply.invalid_tool_calls]
        yield ChatGenerationChunk(
            message=AIMessageChunk(
                content="",
                tool_call_chunks=[
                    {"name": c["name"], "args": c["args"], "id": c["id"], "index": n}
                    for n, c in enumerate(calls)
                ],
                usage_metadata=reply.usage_metadata,
                response_metadata=reply.response_metadata,
                additional_kwargs=reply.additional_kwargs,
            )
        )

    async def _reply(
        self, messages: list[BaseMessage], tools: Sequence[Any] = (), **_: Any
    ) -> AIMessage:
        situation = current_situation.get()
        described = (tool.get("function", tool) for tool in tools)  # or a provider's own tool
        offered = {t.get("name") or t.get("type"): t.get("parameters") for t in described}
        seen = Seen(
            situation.agent if situation else "",
            situation.task if situation else "",
            messages,
            offered,
        )
        self._seen.append(seen)
        number, turn = len(self._seen), self._next_turn(seen)
        if self.delay:
            await asyncio.sleep(self.delay)
        if callable(turn):
            turn = turn(seen)
        if inspect.isawaitable(turn):
            turn = await turn
        if isinstance(turn, BaseException):
            raise turn
        if isinstance(turn, AIMessage | str):
            return AIMessage(turn) if isinstance(turn, str) else turn.model_copy()
        calls = turn if isinstance(turn, list) else [turn]
        return AIMessage(
            "",
            tool_calls=[{**c, "id": c["id"] or f"call_{number}_{n}"} for n, c in enumerate(calls)],
        )

    def _next_turn(self, seen: Seen) -> Any:
        helps = seen.agent in ("checker", "summariser")  # these work on another agent's task
        keys = [seen.agent, "*"] if helps else [seen.task, seen.agent, "*"]
        for turns in (self._scripts[key] for key in keys if key in self._scripts):
            if turns:
                return turns if callable(turns) else turns.popleft()
        raise AssertionError(
            f"The script has no turn for {seen.agent} on task {seen.task}: {seen.last!r}"
        )
