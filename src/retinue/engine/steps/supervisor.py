"""The supervisor's step: route without a model where that is sure, or else ask its model."""

from retinue.core.outcome import what_is_missing
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.step import Step
from retinue.engine.steps.answer_type import result_type_of
from retinue.engine.steps.model_step import model_step
from retinue.engine.steps.routing import hear_clarification, route


async def supervise(step: Step) -> None:
    if step.view.record.started.planned:
        _answer_from_plan(step)
    elif not step.view.record.routes:
        await route(step)
    elif step.task.unheard:
        await hear_clarification(step)
    else:
        await model_step(step)


def _answer_from_plan(step: Step) -> None:
    """A plan from Python takes no model call: what nothing else needs is the answer."""
    last = [subtask for subtask in step.task.subtasks if not subtask.dependents]
    done = [subtask for subtask in last if subtask.status == "done"]
    if not done:
        raise TaskEnded("failed", what_is_missing(step.task) or "")
    if result_type := result_type_of(step.view, step.task):
        try:
            result, data = result_type.read(done[0].result or "")
        except ValueError as error:
            raise TaskEnded("failed", f"the result of {done[0].id} is {error}") from None
        step.finish("done", result=result, data=data)
    elif len(last) == 1:
        step.finish("done", result=done[0].result, data=done[0].data)
    else:
        data = {subtask.id: subtask.data for subtask in done if subtask.data is not None}
        result = "\n\n".join(f"[{subtask.id}]\n{subtask.result}" for subtask in done)
        step.finish("done", result=result, data=data or None)
