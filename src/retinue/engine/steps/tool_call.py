"""One call of a tool: through any middleware, then the gate and the journal, to the tool."""

import asyncio
import time
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from langgraph.errors import GraphInterrupt
from pydantic import ValidationError

from retinue.core.events import ToolFinished, ToolStarted
from retinue.core.task_record import recorded_call
from retinue.core.validation import describe
from retinue.core.values import digest_of
from retinue.engine.actions.action import CallWaits, ToolUse
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.steps.admission import admit
from retinue.engine.steps.effects import finish_call
from retinue.engine.steps.middleware import ENGINE_ERRORS
from retinue.engine.steps.reuse import UNKNOWN_OUTCOME, may_repeat, note_inner_call, reuse_call
from retinue.engine.steps.user_code import UserCode
from retinue.toolkit.injection import Unfilled, values_for
from retinue.toolkit.tool import Failed, Tool, ToolContext
from retinue.tracing.exports import traced_tool


class ToolCallRun:
    def __init__(self, use: ToolUse) -> None:
        self.use, self.code = use, UserCode(use.step, use.call)
        self._started: float | None = None
        self._from_deps: dict[str, str] = {}

    async def carry_out(self, tool: Tool | None) -> None:
        """Make the call and journal its result. `tool` is None if middleware must supply it."""
        use, code = self.use, self.code
        if tool and await reuse_call(code, use, tool, lambda: self._inputs_now(tool)):
            return None
        if use.call.started and not (tool and may_repeat(use, tool)):
            return use.finish(UNKNOWN_OUTCOME, "unknown_outcome")
        context = await use.step.tool_context(use.call.id, approved=bool(use.approval))
        finished = ToolFinished(call=use.call.id, tool=use.call.name, result="")
        try:
            if use.member.hooks.tool_middleware:
                from retinue.engine.steps.middleware.tools import WrappedTool

                finished.result = await WrappedTool(code, use, context, self.run).call(tool)
            else:
                assert tool
                finished.result = await self.run(use, tool, context)
            finished.images, finished.effects = [*context.media.values()] or None, context.effects
        except CallWaits:
            return None
        except ENGINE_ERRORS:
            raise
        except asyncio.CancelledError:
            if (this := asyncio.current_task()) and this.cancelling():
                raise
            finished.result, finished.fault = "Error: the tool's own work was cancelled", "error"
        except Exception as error:
            finished.result, finished.fault = Failed.of(error)
        await use.note_sources(context.sources, context.unread)
        finished.seconds = time.monotonic() - self._started if self._started else 0
        finished.inputs = code.shared.digests(code.shared.read) | self._from_deps or None
        await finish_call(code, use, finished)
        if not (finished.fault or (tool and tool.built_in)):
            await note_inner_call(use.step, recorded_call(use.call, use.arguments))
        return None

    async def run(self, use: ToolUse, tool: Tool, context: ToolContext) -> str:
        """Raises `CallWaits` if a person is asked, and whatever the tool raises."""
        step, is_ours = use.step, tool.built_in or tool.server
        if tool.injected:  # nobody is asked about a call that cannot be made
            async with self.code.running("tool"):
                await self._injected(tool)
        async with step.journal.exclusive():
            if not admit(use, tool):
                raise CallWaits
        step.add(ToolStarted(call=use.call.id, tool=tool.name, arguments=use.arguments))
        await step.journal.commit()
        self._started = self._started or time.monotonic()
        async with traced_tool(tool.name, use.arguments) as traced:
            try:
                async with nullcontext() if is_ours else self.code.running("tool"):
                    own = replace(context, injected=await self._injected(tool))
                    result = await tool.call(use.arguments, own)
            except GraphInterrupt as raised:
                async with step.journal.exclusive():
                    self.code.ask(raised.args[0][0].value, "tool")
                raise CallWaits from None
            except SystemExit as error:
                raise RuntimeError(repr(error)) from None
            except Exception as error:
                traced.append(step.journal.redactor.text(Failed.of(error)[0]))
                raise
            traced.append(step.journal.redactor.text(result))
        return result

    async def _injected(self, tool: Tool) -> dict[str, Any]:
        if not tool.injected:
            return {}
        caller = await self.code.caller()
        try:
            values = values_for(tool.injected, caller, self.use.call.id, self.code.state)
        except Unfilled as error:
            raise TaskEnded("failed", f"its tool {tool.name} {error}") from None
        except ValidationError as error:
            problem = f"takes a state that the team's does not fit: {describe(error)}"
            raise TaskEnded("failed", f"its tool {tool.name} {problem}") from None
        # Four digits tell two values apart, and are too few to confirm a guess at a secret.
        self._from_deps = {
            f"deps:{name}": digest_of(value, 4)
            for name, value in values.items()
            if tool.injected[name].source == "deps" and isinstance(value, str | int | float)
        }
        return values

    async def _inputs_now(self, tool: Tool) -> dict[str, str]:
        async with self.code.running("tool"):
            await self._injected(tool)
        return self.code.shared.digests({*self.use.view.roster.shared_keys}) | self._from_deps
