"""A tool's call under middleware. The gate and the journal see the call that it really makes."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from retinue.core.errors import Mistake, choices
from retinue.core.events import OutcomeKept, ToolEffects, ToolFinished
from retinue.core.media import Media
from retinue.core.values import digest_of
from retinue.engine.actions import available
from retinue.engine.actions.action import ToolUse
from retinue.engine.actions.context import as_stored
from retinue.engine.steps.middleware import ENGINE_ERRORS
from retinue.engine.steps.middleware.chain import Chain
from retinue.engine.steps.middleware.offers import for_middleware
from retinue.engine.steps.reuse import UNKNOWN_OUTCOME
from retinue.engine.steps.user_code import UserCode
from retinue.models.repair import read_arguments
from retinue.toolkit.adapters import as_tool
from retinue.toolkit.injection import tool_runtime
from retinue.toolkit.results import read_result
from retinue.toolkit.tool import Failed, Tool, ToolContext
from retinue.toolkit.values import as_plain

RunTool = Callable[[ToolUse, Tool, ToolContext], Awaitable[str]]


class WrappedTool:
    def __init__(self, code: UserCode, use: ToolUse, context: ToolContext, run: RunTool) -> None:
        self._code, self._use, self._context, self._run = code, use, context, run
        self._chain = Chain(code, "wrap_tool_call", use.member.hooks.tool_middleware)
        self._made: list[OutcomeKept] = []
        self._mistakes: set[str] = set()
        self._has_succeeded = self._ends_task = False
        self._under_way, self._first_key = 0, ""

    async def call(self, tool: Tool | None) -> str:
        """The result's text. Its images and its effects go into the context."""
        self._tool, self._shown = tool, for_middleware(tool) if tool else None
        try:
            text = await read_result(
                await self._chain.run(self._request, self._call, _tidy), self._context
            )
        except Failed as failed:
            raise Failed(
                str(failed), "mistake" if str(failed) in self._mistakes else "error"
            ) from None
        except (*ENGINE_ERRORS, asyncio.CancelledError):
            # Only now is a result stored that the middleware may have been about to clean.
            for made in self._made if not self._use.call.outcome else ():
                self._use.step.add(made)
            raise
        except Exception as error:
            if not self._has_succeeded:
                raise
            said = Failed.of(error)[0].removeprefix("Error: ")
            said = f"Error: the tool has run, but then its middleware raised {said}"
            raise Failed(said, "error") from None
        self._context.effects.ends_task |= self._ends_task
        for label in [label for label in self._context.media if label not in text]:
            del self._context.media[label]
        return text

    def _request(self) -> ToolCallRequest:
        call, state = self._use.call, self._code.state()
        made: Any = {"type": "tool_call", "id": call.id, "name": call.name}
        made["args"] = copy.deepcopy(self._use.as_written)
        return ToolCallRequest(made, self._shown, state, tool_runtime(state, call.id))

    async def _call(self, request: ToolCallRequest) -> ToolMessage | Command[Any]:
        """Run the tool. As in LangChain, wrong arguments give a message, and errors raise."""
        about: dict[str, Any] = {"tool_call_id": self._use.call.id, "name": self._use.call.name}
        try:
            outcome = await self._outcome(request)
        except (Mistake, Failed) as error:
            text, fault = Failed.of(error)
            self._mistakes |= {text} if fault == "mistake" else set()
            return ToolMessage(text, status="error", **about)
        message, effects = ToolMessage(outcome.result, **about), outcome.effects or ToolEffects()
        self._has_succeeded, self._ends_task = True, effects.ends_task
        if not (effects.update or effects.goto):
            return message
        update = [*effects.update, ("messages", [message])]
        is_a_table = len(dict(update)) == len(update)
        return Command(update=dict(update) if is_a_table else update, goto=effects.goto or ())

    async def _outcome(self, request: ToolCallRequest) -> ToolFinished:
        use, context = self._use, replace(self._context, effects=ToolEffects())
        tool = self._tool if request.tool is self._shown else as_tool(request.tool)
        if not tool:
            known = choices(
                use.call.name, [*use.member.tools, *available(use.view, use.member)], 40
            )
            raise Mistake(f"you have no tool named {use.call.name!r}. {known}")
        use = replace(use, changed=read_arguments(as_plain(request.tool_call["args"])))
        key = OutcomeKept.OF_THE_TOOL + f"{tool.name}:{digest_of(use.changed, 32)}"
        if kept := self._chain.kept.take(key):
            context.media.update({k: Media.model_validate(m) for k, m in kept["media"].items()})
            return ToolFinished.model_validate(kept["finished"])
        self._check_approval(tool, key)
        self._under_way += 1
        try:
            text = await self._run(use, tool, context)
        except Exception:  # not a cancellation, after which the tool may still take effect
            self._under_way -= 1
            raise
        self._under_way -= 1
        finished = ToolFinished(
            call=use.call.id, tool=tool.name, result=text, effects=context.effects
        )
        stored = context.effects.model_copy(update={"update": _storable(context.effects)})
        outcome = {
            "finished": finished.model_copy(update={"effects": stored}),
            "media": context.media,
        }
        self._made.append(OutcomeKept(call=use.call.id, key=key, outcome=as_plain(outcome)))
        return finished

    def _check_approval(self, tool: Tool, key: str) -> None:
        """Hold an approval to one call that succeeds, with the arguments of the first attempt."""
        if not (asked := self._use.call.approval):
            return
        self._first_key = self._first_key or key
        if self._under_way:
            raise Failed(UNKNOWN_OUTCOME, "unknown_outcome")
        if self._has_succeeded or key != self._first_key or asked.question.tool not in tool.names:
            raise Mistake("the call was not made, since an approval holds for one call of one tool")


def _storable(effects: ToolEffects) -> list[tuple[str, Any]]:
    try:
        return as_stored(effects.update)
    except Mistake:  # the result will say so, once the middleware has finished
        return []


def _tidy(given: Any) -> Any:
    if not isinstance(given, ToolMessage | Command | list):
        raise TypeError(
            f"a middleware gave a {type(given).__name__}, not a ToolMessage or a Command"
        )
    return given
