"""Giving a fork the results of the calls that the original run has made."""

from collections.abc import Awaitable, Callable, Sequence

from retinue.core.events import (
    CallReused,
    FileWritten,
    GraphPaused,
    GraphReplied,
    GraphSaved,
    InnerCallFinished,
    RecordedCall,
    ToolFinished,
    ToolStarted,
)
from retinue.core.files import File
from retinue.engine.actions.action import ToolUse
from retinue.engine.runtime.step import Step
from retinue.engine.steps.effects import finish_call, must_write
from retinue.engine.steps.user_code import UserCode
from retinue.toolkit.tool import Tool

UNKNOWN_OUTCOME = (
    "This call was cut short, and its outcome is unknown: it may or may not have "
    "taken effect. Find out, or ask the user, before you make it again."
)


def may_repeat(use: ToolUse, tool: Tool) -> bool:
    """Whether a call that was cut short may simply be made again."""
    return tool.repeatable or bool(tool.names & {*use.member.agent.repeatable})


async def reuse_call(
    code: UserCode, use: ToolUse, tool: Tool, inputs: Callable[[], Awaitable[dict[str, str]]]
) -> bool:
    """Finish the call with a recorded result, if there is one. Returns whether there was.

    `inputs` gives the digests of what the tool would be injected with now.
    """
    step = use.step
    if not step.outermost.view.record.recorded_calls or (
        use.approval and not use.approval.approved
    ):
        return False
    now = await inputs()

    def is_same(made: RecordedCall) -> bool:
        try:
            return (made.inputs or {}).items() <= now.items() and (
                made.arguments == use.arguments
                or tool.validate(made.arguments) == tool.validate(use.arguments)
            )
        except Exception:  # the model's mistake is reported when the call is made
            return False

    made = await _take(step, tool.name, is_same)
    if not made or (made.result is None and may_repeat(use, tool)):
        return False
    step.add(ToolStarted(call=use.call.id, tool=tool.name, arguments=made.arguments))
    if made.result is None:
        use.finish(UNKNOWN_OUTCOME, "unknown_outcome")
    else:
        _write_again(step, made.files)
        outcome = made.model_dump(include={"result", "images", "effects", "inputs"})
        await finish_call(code, use, ToolFinished(call=use.call.id, tool=tool.name, **outcome))
    return True


async def reuse_answer(step: Step) -> bool:
    """Reuse an external agent's recorded answer, since its own calls cannot be told apart.

    A graph that has not answered goes on from where it has got to.
    """
    task = step.task
    if step.view.roster.is_a_team(step.member.agent):  # whose calls can be
        return False
    asked = {"task": task.brief}
    if not (made := await _take(step, f"agent:{task.agent}", lambda made: made.arguments == asked)):
        return False
    _write_again(step, made.files)
    async with step.journal.exclusive():
        if made.result is not None:
            must_write(UserCode(step), made.effects.update if made.effects else [], "graph")
            step.add(GraphReplied(text=made.result))
        elif made.checkpoints and len(made.checkpoints) > len(task.checkpoints):
            first, *rest = (each.model_dump() for each in made.checkpoints)
            step.add(GraphPaused(**first, interrupts={}))
            for each in rest:
                step.add(GraphSaved(**each))
    return made.result is not None


async def note_inner_call(step: Step, call: RecordedCall) -> None:
    """Report a nested team's call to the outermost run, which is the one whose journal is kept."""
    if (outermost := step.outermost) is not step and outermost.view.record.started.turn:
        named = call.model_copy(update={"name": _full_name(step, call.name)}, deep=True)
        await step.add_to_outermost(InnerCallFinished(call=named))


def _write_again(step: Step, files: Sequence[File]) -> None:
    for file in files:
        version = step.view.record.last_versions.get(file.path, 0) + 1
        step.add(
            FileWritten(file=file.model_copy(update={"task": step.task.id, "version": version}))
        )


async def _take(
    step: Step, name: str, is_same: Callable[[RecordedCall], bool]
) -> RecordedCall | None:
    outermost, wanted = step.outermost, _full_name(step, name)

    async def take() -> RecordedCall | None:
        for index, call in outermost.view.record.recorded_calls.items():
            if call.name == wanted and is_same(call):
                outermost.add(CallReused(index=index))
                if outermost is not step:
                    outermost.add(InnerCallFinished(call=call))
                return call
        return None

    has_any = outermost.view.record.recorded_calls
    return await outermost.scheduler.on_its_loop(take()) if has_any else None


def _full_name(step: Step, name: str) -> str:
    return _full_name(step.outer, f"{step.outer.task.agent}/{name}") if step.outer else name
