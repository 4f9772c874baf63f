"""Taking one step of a task: in a slot, and within the run's limits."""

from retinue.core.names import SUPERVISOR
from retinue.core.views import work_so_far
from retinue.engine.runtime.budget import OverBudget
from retinue.engine.runtime.due import StepName, next_step
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.step import Step
from retinue.engine.steps.model_step import model_step
from retinue.engine.steps.rows import stop_if_the_first_rows_fail, work_on_rows
from retinue.engine.steps.supervisor import supervise
from retinue.engine.steps.tools_step import tools_step
from retinue.engine.steps.verdict import settle
from retinue.tracing.logs import current_run


async def take_step(step: Step, name: StepName) -> None:
    """Take the task's model step or tools step, unless it is no longer due."""
    task, record, scheduler = step.task, step.view.record, step.scheduler
    if next_step(record, task) != name:
        return
    current_run.set(record.id)
    await scheduler.start(task)
    try:
        async with scheduler.until_deadline(task):
            if not (record.halted or task.ended):
                await (tools_step if name == "tools" else _decide)(step)
    except TaskEnded as ended:
        so_far = work_so_far(task) if ended.status == "stopped" and task.parent else None
        async with step.journal.exclusive():
            step.finish(ended.status, error=str(ended), result=ended.answer or so_far)
            stop_if_the_first_rows_fail(step)
    except OverBudget as limit:
        scheduler.halt(limit)
    match next_step(record, task):
        case "subtasks":
            scheduler.release(task, "waiting")
        case "questions":
            scheduler.release(task, "needs_input")
        case "end":
            step.release() if task.is_cancelled else scheduler.release(task)


async def _decide(step: Step) -> None:
    record = step.view.record
    if stop := step.task.created.stop if step.task.parent else record.started.stop:
        raise TaskEnded("stopped", stop.reason, stop.answer)
    if record.works_on_rows(step.task):
        return await work_on_rows(step)
    if step.task.created.settle:
        async with step.journal.exclusive():
            settle(step)
        if next_step(step.view.record, step.task) != "model":
            return None
    return await (supervise if step.task.agent == SUPERVISOR else model_step)(step)
