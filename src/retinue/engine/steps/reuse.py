"""In a fork, taking the results of calls that the original run has made."""

from collections.abc import Callable
from typing import Any

from retinue.core.events import (
    CallReused,
    FileWritten,
    GraphReplied,
    InnerCallFinished,
    RecordedCall,
    ToolStarted,
)
from retinue.engine.actions.action import ToolUse
from retinue.engine.runtime.step import Step
from retinue.toolkit.tool import Tool

UNKNOWN_OUTCOME = (
    "This call was cut short by a restart, and its outcome is unknown: it may or may not have "
    "taken effect. Find out, or ask the user, before you make it again."
)


def may_repeat(use: ToolUse, tool: Tool) -> bool:
    """Whether a call that was cut short may simply be made again."""
    return tool.repeatable or bool(tool.names & {*use.member.agent.repeatable})


async def reuse_call(use: ToolUse, tool: Tool) -> bool:
    """Finish the call with a recorded result, if there is one. Returns whether there was."""

    def is_same(recorded: dict[str, Any]) -> bool:
        try:
            return recorded == use.arguments or tool.validate(recorded) == tool.validate(
                use.arguments
            )
        except Exception:  # the model's mistake is reported when the call is made
            return False

    if use.approval and not use.approval.approved:
        return False
    recorded = await _take(use.step, tool.name, is_same)
    if not recorded or (recorded.result is None and may_repeat(use, tool)):
        return False
    use.step.add(ToolStarted(call=use.call.id, tool=tool.name, arguments=recorded.arguments))
    if recorded.result is None:
        use.finish(UNKNOWN_OUTCOME, "unknown_outcome")
    else:
        use.finish(recorded.result, images=recorded.images or ())
    return True


async def reuse_answer(step: Step) -> bool:
    """The same for an external agent's answer, since its own calls cannot be told apart."""
    task = step.task
    if step.view.roster.is_a_team(step.member.agent):  # whose calls can be
        return False
    recorded = await _take(step, f"agent:{task.agent}", lambda given: given == {"task": task.brief})
    if recorded:
        for file in recorded.files:
            step.add(FileWritten(file=file.model_copy(update={"task": task.id})))
        step.add(GraphReplied(text=recorded.result or ""))
    return recorded is not None


async def note_inner_call(step: Step, name: str, arguments: dict[str, Any], result: str) -> None:
    """In a team that works inside another, tell the outermost run, whose journal is kept."""
    if (outermost := step.outermost) is not step and outermost.view.record.started.turn:
        call = RecordedCall(name=_full_name(step, name), arguments=arguments, result=result)
        await step.add_to_outermost(InnerCallFinished(call=call))


async def _take(
    step: Step, name: str, is_same: Callable[[dict[str, Any]], bool]
) -> RecordedCall | None:
    outermost, wanted = step.outermost, _full_name(step, name)

    async def take() -> RecordedCall | None:
        for index, call in outermost.view.record.recorded_calls.items():
            if call.name == wanted and is_same(call.arguments):
                outermost.add(CallReused(index=index))
                if outermost is not step:
                    outermost.add(InnerCallFinished(call=call))
                return call
        return None

    has_any = outermost.view.record.recorded_calls
    return await outermost.scheduler.on_its_loop(take()) if has_any else None


def _full_name(step: Step, name: str) -> str:
    return _full_name(step.outer, f"{step.outer.task.agent}/{name}") if step.outer else name
