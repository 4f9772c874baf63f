"""The supervisor's step: route without a model where that is sure, else think like any agent."""

from retinue.core.outcome import what_is_missing
from retinue.core.task_record import TaskRecord
from retinue.engine.routing import hear_clarification, route
from retinue.engine.session import Session, TaskEnded
from retinue.engine.think import think


async def supervise(session: Session, task: TaskRecord) -> None:
    if session.record.started.planned:
        _answer_from_plan(session, task)
    elif not session.record.routes:
        await route(session, task)
    elif task.unheard:
        await hear_clarification(session, task)
    else:
        await think(session, task)


def _answer_from_plan(session: Session, task: TaskRecord) -> None:
    """A plan from Python takes no model call: what nothing else needs is the answer."""
    last = [subtask for subtask in task.subtasks if not subtask.dependents]
    done = [subtask for subtask in last if subtask.status == "done"]
    if not done:
        raise TaskEnded("failed", what_is_missing(task) or "")
    if len(last) == 1:
        session.finish(task, "done", result=done[0].result, data=done[0].data)
    else:
        data = {subtask.id: subtask.data for subtask in done if subtask.data is not None}
        result = "\n\n".join(f"[{subtask.id}]\n{subtask.result}" for subtask in done)
        session.finish(task, "done", result=result, data=data or None)
