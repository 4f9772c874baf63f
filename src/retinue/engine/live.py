"""Reaching into a run while it is at work, from any thread."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from retinue.core.errors import InputError, Mistake, choices
from retinue.core.plan import Subtask
from retinue.engine.actions.messages import topic_message
from retinue.engine.agent_graph import agent_graph
from retinue.engine.fanout import start_side_work
from retinue.engine.inputs import checked_subtask
from retinue.engine.plans import create_task
from retinue.engine.runner import LiveRun
from retinue.engine.session import Session

T = TypeVar("T")


def is_on_its_loop(live: LiveRun) -> bool:
    try:
        return asyncio.get_running_loop() is live.session.loop
    except RuntimeError:
        return False


def inside(live: LiveRun | None, id: str, change: Callable[[Session], T]) -> T:
    def checked() -> T:
        if (
            live is None
            or live.session.record.root.ended
            or live.session.record.status != "running"
        ):
            raise InputError(
                f"Run {id} is not at work in this process. Start another on its thread."
            )
        return change(live.session)

    async def on_its_loop() -> T:
        return checked()

    if live is None or is_on_its_loop(live):
        return checked()
    return asyncio.run_coroutine_threadsafe(on_its_loop(), live.session.loop).result()


def add_task(session: Session, subtask: Subtask) -> str:
    record = session.record
    subtask = checked_subtask(session.roster, subtask)
    subtasks = [task.id for task in record.tasks.values() if task.parent]
    for need in subtask.needs:
        if need not in subtasks:
            raise InputError(
                f"The run has no subtask {need!r} to wait for. {choices(need, subtasks)}"
            )
    if len(subtasks) >= session.limits.subtasks:
        raise InputError(f"The run is at its limit of {session.limits.subtasks} subtasks.")
    task = create_task(session, record.root, subtask, list(subtask.needs))
    start_side_work(session, task, agent_graph)
    return task.id


def publish(session: Session, topic: str, message: Any) -> None:
    try:
        session.journal.add(topic_message(session, topic, message))
    except Mistake as error:
        raise InputError(str(error)) from None
