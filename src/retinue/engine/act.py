"""The tools step: carry out the calls of the model's turn. Each gets exactly one result."""

import asyncio
import time
from typing import Any

from langgraph.errors import GraphBubbleUp

from retinue.core.errors import Mistake, StoreError, UnknownAgent, choices
from retinue.core.events import Fault, ToolStarted
from retinue.core.limits import MAX_RESULT_CHARS
from retinue.core.task_record import TaskRecord
from retinue.core.text import storable
from retinue.engine.actions import available
from retinue.engine.actions.action import Act, Action
from retinue.engine.admission import admit
from retinue.engine.replay.recording import Diverged
from retinue.engine.session import Session, TaskEnded
from retinue.engine.steps import ready_calls
from retinue.toolkit.tool import Failed, Tool, ToolContext
from retinue.tracing.exports import traced_tool

_UNKNOWN_OUTCOME = (
    "This call was cut short by a restart, and its outcome is unknown: it may or may not have "
    "taken effect. Find out, or ask the user, before you make it again."
)


async def act(session: Session, task: TaskRecord) -> None:
    member = session.staff[task.agent]
    session.count_towards_load(task, member)
    await session.equipment.fetch_tools(member)
    while calls := ready_calls(task):
        acts = [Act(session, task, member, call) for call in calls]
        # A plan may use an agent that the same turn creates.
        for own in sorted(acts, key=lambda each: each.call.name != "add_agent"):
            if own.call.name not in member.tools:
                await _carry_out(own)
        if using_tools := [each for each in acts if each.call.name in member.tools]:
            ordered = [each for each in using_tools if member.tools[each.call.name].in_order]
            free = [[each] for each in using_tools if not member.tools[each.call.name].in_order]
            session.mark_queued(task, member.workload.gate.is_full)
            async with member.workload.gate, session.clock(task):
                session.mark_queued(task, False)
                await asyncio.gather(*map(_one_by_one, [ordered, *free]))
        if task.ended:
            return


async def _one_by_one(acts: list[Act]) -> None:
    for each in acts:
        await _carry_out(each)


async def _carry_out(act: Act) -> None:
    call, actions = act.call, available(act.session, act.member)
    try:
        if call.problem:
            raise Mistake(call.problem)
        if call.name not in act.member.tools and call.name not in actions:
            known = choices(call.name, [*act.member.tools, *actions], 40)
            raise Mistake(f"you have no tool named {call.name!r}. {known}")
        tool = act.member.tools.get(call.name)
        async with act.session.journal.exclusive():
            if not admit(act, tool or actions[call.name]):
                return None
            if not tool and not actions[call.name].slow:
                return await _take(act, actions[call.name])
        await (_use(act, tool) if tool else _take(act, actions[call.name]))
    except Mistake as mistake:
        fault: Fault = "unknown_agent" if isinstance(mistake, UnknownAgent) else "mistake"
        act.finish(f"Error: {mistake}", fault)
    return None


async def _take(act: Act, action: Action) -> None:
    if (result := await action.run(act)) is not None:
        act.finish(result)


async def _use(act: Act, tool: Tool) -> None:
    session, task, call = act.session, act.task, act.call
    if call.started and not (tool.repeatable or tool.names & {*act.member.agent.repeatable}):
        return act.finish(_UNKNOWN_OUTCOME, "unknown_outcome")
    session.add(task, ToolStarted(call=call.id, tool=tool.name, arguments=act.arguments))
    await session.journal.commit()
    started = time.monotonic()
    async with traced_tool(tool.name, act.arguments) as traced:
        context = await session.tool_context(task, call.id, approved=bool(act.approval))
        result, fault = await _outcome(tool, act.arguments, context)
        if len(result) > MAX_RESULT_CHARS:
            result = (
                f"{result[:MAX_RESULT_CHARS]}\n[The rest is past the limit on a result's size.]"
            )
        act.finish(storable(result), fault, time.monotonic() - started, context.images)
        traced.append(call.outcome.result if call.outcome else "")  # as journaled, so redacted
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
