"""The tools step: carry out the calls of the model's turn. Each gets exactly one result."""

import asyncio
import time
from typing import Any

from langgraph.errors import GraphBubbleUp

from retinue.core.errors import Mistake, StoreError, UnknownAgent, choices
from retinue.core.events import Fault, ToolStarted
from retinue.core.limits import MAX_RESULT_CHARS
from retinue.core.text import storable
from retinue.engine.actions import available
from retinue.engine.actions.action import Action, ToolUse
from retinue.engine.runtime.due import ready_calls
from retinue.engine.runtime.errors import Diverged, TaskEnded
from retinue.engine.runtime.step import Step
from retinue.engine.steps.admission import admit
from retinue.engine.steps.reuse import UNKNOWN_OUTCOME, may_repeat, note_inner_call, reuse_call
from retinue.toolkit.tool import Failed, Tool, ToolContext
from retinue.tracing.exports import traced_tool


async def tools_step(step: Step) -> None:
    member = step.member
    step.scheduler.count_load(step.task, member.workload)
    await step.resources.fetch_tools(member)
    while calls := ready_calls(step.task):
        uses = [ToolUse(step, call) for call in calls]
        # A plan may use an agent that the same turn creates.
        for own in sorted(uses, key=lambda each: each.call.name != "add_agent"):
            if own.call.name not in member.tools:
                await _carry_out(own)
        if using_tools := [each for each in uses if each.call.name in member.tools]:
            ordered = [each for each in using_tools if member.tools[each.call.name].in_order]
            free = [[each] for each in using_tools if not member.tools[each.call.name].in_order]
            step.mark_queued(member.workload.gate.is_full)
            async with member.workload.gate, step.clock():
                step.mark_queued(False)
                await asyncio.gather(*map(_one_by_one, [ordered, *free]))
        if step.task.ended:
            return


async def _one_by_one(uses: list[ToolUse]) -> None:
    for each in uses:
        await _carry_out(each)


async def _carry_out(use: ToolUse) -> None:
    call, actions = use.call, available(use.view, use.member)
    try:
        if call.problem:
            raise Mistake(call.problem)
        if call.name not in use.member.tools and call.name not in actions:
            known = choices(call.name, [*use.member.tools, *actions], 40)
            raise Mistake(f"you have no tool named {call.name!r}. {known}")
        tool = use.member.tools.get(call.name)
        if tool and await reuse_call(use, tool):
            return None
        async with use.step.journal.exclusive():
            if not admit(use, tool or actions[call.name]):
                return None
            if not tool and not actions[call.name].slow:
                return await _take(use, actions[call.name])
        await (_use(use, tool) if tool else _take(use, actions[call.name]))
    except Mistake as mistake:
        fault: Fault = "unknown_agent" if isinstance(mistake, UnknownAgent) else "mistake"
        use.finish(f"Error: {mistake}", fault)
    return None


async def _take(use: ToolUse, action: Action) -> None:
    if (result := await action.run(use)) is not None:
        use.finish(result)


async def _use(use: ToolUse, tool: Tool) -> None:
    step, call = use.step, use.call
    if call.started and not may_repeat(use, tool):
        return use.finish(UNKNOWN_OUTCOME, "unknown_outcome")
    step.add(ToolStarted(call=call.id, tool=tool.name, arguments=use.arguments))
    await step.journal.commit()
    started = time.monotonic()
    async with traced_tool(tool.name, use.arguments) as traced:
        context = await step.tool_context(call.id, approved=bool(use.approval))
        result, fault = await _outcome(tool, use.arguments, context)
        if len(result) > MAX_RESULT_CHARS:
            result = (
                f"{result[:MAX_RESULT_CHARS]}\n[The rest is past the limit on a result's size.]"
            )
        use.finish(storable(result), fault, time.monotonic() - started, context.images)
        traced.append(call.outcome.result if call.outcome else "")  # as journaled, so redacted
    if not (fault or tool.built_in):
        await note_inner_call(step, tool.name, use.arguments, storable(result))
    return None


async def _outcome(
    tool: Tool, arguments: dict[str, Any], context: ToolContext
) -> tuple[str, Fault | None]:
    try:
        return await tool.call(arguments, context), None
    except (StoreError, Diverged, TaskEnded):
        raise
    except asyncio.CancelledError:
        if (this := asyncio.current_task()) and this.cancelling():
            raise
        return "Error: the tool's own work was cancelled", "error"
    except Failed as failed:
        return str(failed), failed.fault
    except Mistake as mistake:
        return f"Error: {mistake}", "mistake"
    except GraphBubbleUp:
        return "Error: a tool cannot interrupt. List it under `approve`, or use ask_user.", "error"
    except Exception as error:
        return f"Error: {type(error).__name__}: {error}", "error"
