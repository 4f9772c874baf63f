"""The tools step: carry out the calls of the model's turn. Each gets exactly one result."""

import asyncio

from retinue.core.errors import Mistake, UnknownAgent, choices
from retinue.core.events import Fault
from retinue.engine.actions import available
from retinue.engine.actions.action import Action, ToolUse
from retinue.engine.actions.messages import TALK
from retinue.engine.runtime.due import ready_calls
from retinue.engine.runtime.step import Step
from retinue.engine.steps.admission import admit
from retinue.engine.steps.recall import recall_calls
from retinue.engine.steps.tool_call import ToolCallRun
from retinue.engine.steps.waking import TALK_AND_WAKE, wakes_its_recipient


async def tools_step(step: Step) -> None:
    member = step.member
    step.scheduler.count_load(step.task, member.workload)
    await step.resources.fetch_tools(member)
    await recall_calls(step)
    while calls := ready_calls(step.task):
        uses = [ToolUse(step, call) for call in calls]
        using_tools = [each for each in uses if _is_for_a_tool(each)]
        # A plan may use an agent that the same turn creates.
        for own in sorted(uses, key=lambda each: each.call.name != "add_agent"):
            if not _is_for_a_tool(own):
                await _take_action(own)
        if using_tools:
            ordered = [each for each in using_tools if _is_in_order(each)]
            free = [[each] for each in using_tools if not _is_in_order(each)]
            step.mark_queued(member.workload.gate.is_full)
            async with member.workload.gate, step.clock():
                step.mark_queued(False)
                # What ends the task waits for the other calls, so that their results are kept.
                errors = await asyncio.gather(
                    *map(_one_by_one, [ordered, *free]), return_exceptions=True
                )
            for error in filter(None, errors):
                raise error
        if step.task.ended:
            return


def _is_for_a_tool(use: ToolUse) -> bool:
    name, member = use.call.name, use.member
    may_be_supplied = member.hooks.tool_middleware and name not in available(use.view, member)
    return not use.call.problem and bool(name in member.tools or may_be_supplied)


def _is_in_order(use: ToolUse) -> bool:
    tool = use.member.tools.get(use.call.name)
    return bool(tool and tool.in_order)


async def _one_by_one(uses: list[ToolUse]) -> None:
    for each in uses:
        await ToolCallRun(each).carry_out(each.member.tools.get(each.call.name))


async def _take_action(use: ToolUse) -> None:
    call, actions = use.call, available(use.view, use.member)
    try:
        if call.problem:
            raise Mistake(call.problem)
        if call.name not in actions:
            known = choices(call.name, [*use.member.tools, *actions], 40)
            raise Mistake(f"you have no tool named {call.name!r}. {known}")
        action = actions[call.name]
        async with use.step.journal.exclusive():
            if not admit(use, action):
                return None
            if action is TALK and wakes_its_recipient(use):
                action = TALK_AND_WAKE
            if not action.slow:
                return await _take(use, action)
        await _take(use, action)
    except Mistake as mistake:
        fault: Fault = "unknown_agent" if isinstance(mistake, UnknownAgent) else "mistake"
        use.finish(f"Error: {mistake}", fault)
    return None


async def _take(use: ToolUse, action: Action) -> None:
    if (result := await action.run(use)) is not None:
        use.finish(result)
