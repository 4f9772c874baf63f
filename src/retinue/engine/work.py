"""Taking a task's steps: in a slot, and within the run's limits."""

import asyncio

from retinue.core.names import SUPERVISOR
from retinue.core.task_record import TaskRecord
from retinue.core.views import work_so_far
from retinue.engine.act import act
from retinue.engine.budget import OverBudget
from retinue.engine.session import Session, TaskEnded
from retinue.engine.steps import Step, next_step
from retinue.engine.supervisor import supervise
from retinue.engine.think import think
from retinue.engine.verdict import settle
from retinue.tracing.logs import current_run

OWN_STEPS = ("model", "tools")
"""Those that a task takes by itself, waiting for no subtask or person."""


async def work_on(session: Session, task: TaskRecord) -> None:
    """Until the task ends, has to wait, or changes hands."""
    holder = task.addressee
    while task.addressee == holder and (step := next_step(session, task)) in OWN_STEPS:
        await take_step(session, task, step)


async def take_step(session: Session, task: TaskRecord, step: Step) -> None:
    """Does nothing unless the step is still due."""
    if next_step(session, task) != step:
        return
    current_run.set(session.record.id)
    await session.start_work(task)
    session.check_deadline()
    try:
        async with asyncio.timeout_at(session.deadline) as timer:
            if not session.record.halted:
                await (act if step == "tools" else _decide)(session, task)
    except TaskEnded as ended:
        so_far = work_so_far(task) if ended.status == "stopped" and task.parent else None
        async with session.journal.exclusive():
            session.finish(task, ended.status, error=str(ended), result=so_far)
    except OverBudget as limit:
        session.halt(limit)
    except TimeoutError:
        if not timer.expired():
            raise
        session.halt(session.out_of_time())
    match next_step(session, task):
        case "subtasks":
            session.rest(task, "waiting")
        case "questions":
            session.rest(task, "needs_input")
        case "end":
            session.rest(task)


async def _decide(session: Session, task: TaskRecord) -> None:
    if task.created.settle:
        async with session.journal.exclusive():
            settle(session, task)
        if next_step(session, task) != "model":
            return
    await (supervise if task.agent == SUPERVISOR else think)(session, task)


def skip_reason(task: TaskRecord) -> str | None:
    """Why it can never start, if so. A verdict is reached from whichever votes came in."""
    for need in () if task.created.settle else task.needs:
        if need.ended and need.status != "done":
            fate = "failed" if need.status == "failed" else f"was {need.status}"
            return f"it needs {need.id}, which {fate}"
    return None
