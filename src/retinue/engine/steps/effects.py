"""Finishing a tool's call, with what its result does: write shared keys, hand off or answer."""

import logging
from collections.abc import Sequence

from retinue.core.errors import Mistake
from retinue.core.events import ModelReplied, ToolEffects, ToolFinished, TurnTaken
from retinue.core.limits import MAX_RESULT_CHARS
from retinue.core.text import storable
from retinue.engine.actions.action import ToolUse
from retinue.engine.actions.context import as_stored, checked_writes
from retinue.engine.actions.handoff import handoff_target, pass_on
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.steps.replies import passed, show_whole
from retinue.engine.steps.user_code import UserCode

logger = logging.getLogger("retinue")


async def finish_call(code: UserCode, use: ToolUse, finished: ToolFinished) -> None:
    if len(finished.result) > MAX_RESULT_CHARS:
        kept = finished.result[:MAX_RESULT_CHARS]
        finished.result = f"{kept}\n[The rest is past the limit on a result's size.]"
    finished.result, effects = storable(finished.result), finished.effects
    if not effects or effects == ToolEffects():
        finished.effects = None
        return use.finish_with(finished)
    stop: BaseException | None = None
    effects.ends_task &= bool(finished.result.strip())  # then the model says what was done
    if effects.ends_task:
        try:
            finished.result = await passed(code, finished.result)
        except BaseException as error:  # the tool has run, so its call must not be left open
            finished.result, effects.ends_task, stop = (
                "(A guard withheld this result.)",
                False,
                error,
            )
    async with use.step.journal.exclusive():
        if problems := [*filter(None, [_write(code, effects), _check_goto(use, effects)])]:
            logger.warning("%s: %s", use.call.name, " ".join(problems))
            finished.result = "\n".join([finished.result, *(f"[{each}]" for each in problems)])
            effects.ends_task = False
        use.finish_with(finished)
    if stop:
        raise stop
    return None


async def follow_results(code: UserCode) -> bool:
    """Hand off or answer, if a tool of the last turn said to. Returns whether it was handed off."""
    step, turn = code.step, code.step.task.last_turn
    said = [(c, c.outcome.effects) for c in (turn.calls if turn else ()) if c.outcome]
    for call, effects in said:
        if effects and effects.goto:
            async with step.journal.exclusive():
                pass_on(ToolUse(step, call), effects.goto, "")
            return True
    if results := [call.own_result for call, effects in said if effects and effects.ends_task]:
        text = "\n\n".join(results)
        # A tool's own result has met the guards when its call was finished.
        is_a_subtasks = any(call.subtasks for call, _ in said)
        reply = ModelReplied(text=await passed(code, text) if is_a_subtasks else text)
        reply.id = show_whole(code, reply)
        step.add(TurnTaken(reply=reply, by="tool"))
    return False


def write_shared_keys(code: UserCode, update: Sequence[tuple[str, object]]) -> None:
    """Make all the writes or none, inside `exclusive`. Raises `Mistake` with why it made none."""
    step = code.step
    for write in (writes := checked_writes(step.view, update)):
        is_reduced = step.view.roster.shared_keys[write.key].reducer and not write.replaces
        now = step.view.record.context.get(write.key, [])
        if not is_reduced and len(now) > code.shared.versions.get(write.key, 0):
            raise Mistake(f"task {now[-1].task} wrote {write.key} meanwhile, which has no reducer")
    for write in writes:
        step.add(write)


def must_write(code: UserCode, update: Sequence[tuple[str, object]], writer: str) -> None:
    try:
        write_shared_keys(code, as_stored(update))
    except Mistake as error:
        raise TaskEnded("failed", f"the update of its {writer} was not made: {error}") from None


def _write(code: UserCode, effects: ToolEffects) -> str | None:
    try:
        effects.update = as_stored(effects.update)
        write_shared_keys(code, effects.update)
    except Mistake as error:
        effects.update = []
        return f"The tool ran, but its update was not made: {error}"
    return None


def _check_goto(use: ToolUse, effects: ToolEffects) -> str | None:
    try:
        effects.goto = effects.goto and handoff_target(use, effects.goto)
    except Mistake as error:
        effects.goto = None
        return f"The tool ran, but its handoff was not made: {error}"
    return None
