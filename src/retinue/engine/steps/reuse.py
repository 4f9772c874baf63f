"""In a fork, taking the results of calls that the original run has made."""

from collections.abc import Callable
from typing import Any

from retinue.core.events import CallReused, FileWritten, GraphReplied, RecordedCall, ToolStarted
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


def reuse_call(use: ToolUse, tool: Tool) -> bool:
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
    recorded = _take(use.step, tool.name, is_same)
    if not recorded or (recorded.result is None and may_repeat(use, tool)):
        return False
    use.step.add(ToolStarted(call=use.call.id, tool=tool.name, arguments=recorded.arguments))
    if recorded.result is None:
        use.finish(UNKNOWN_OUTCOME, "unknown_outcome")
    else:
        use.finish(recorded.result, images=recorded.images or ())
    return True


def reuse_answer(step: Step) -> bool:
    """The same for an external agent's answer, since its own calls cannot be told apart."""
    task = step.task
    recorded = _take(step, f"agent:{task.agent}", lambda given: given == {"task": task.brief})
    if recorded:
        for file in recorded.files:
            step.add(FileWritten(file=file.model_copy(update={"task": task.id})))
        step.add(GraphReplied(text=recorded.result or ""))
    return recorded is not None


def _take(step: Step, name: str, is_same: Callable[[dict[str, Any]], bool]) -> RecordedCall | None:
    for index, call in step.view.record.recorded_calls.items():
        if call.name == name and is_same(call.arguments):
            step.add(CallReused(index=index))
            return call
    return None
