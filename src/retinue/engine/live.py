"""Reaching into a run while it is at work, from any thread."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from retinue.core.errors import InputError, Mistake, choices
from retinue.core.plan import Subtask
from retinue.engine.actions.messages import topic_message
from retinue.engine.inputs import checked_subtask
from retinue.engine.plans import create_task
from retinue.engine.runner import LiveRun, Runner
from retinue.engine.session import Session

T = TypeVar("T")


def is_on_its_loop(live: LiveRun) -> bool:
    try:
        return asyncio.get_running_loop() is live.session.loop
    except RuntimeError:
        return False


def add_task(runner: Runner, id: str, subtask: Subtask) -> str:
    def add(session: Session) -> str:
        checked = checked_subtask(session.roster, subtask)
        subtasks = [task.id for task in session.record.tasks.values() if task.parent]
        for need in checked.needs:
            if need not in subtasks:
                raise InputError(
                    f"The run has no subtask {need!r} to wait for. {choices(need, subtasks)}"
                )
        if len(subtasks) >= session.limits.subtasks:
            raise InputError(f"The run is at its limit of {session.limits.subtasks} subtasks.")
        task = create_task(session, session.record.root, checked, list(checked.needs))
        runner.take_on(session, task)
        return task.id

    return _inside(runner, id, add)


def publish(runner: Runner, id: str, topic: str, message: Any) -> None:
    try:
        _inside(runner, id, lambda s: s.journal.add(topic_message(s, topic, message)))
    except Mistake as error:
        raise InputError(str(error)) from None


def _inside(runner: Runner, id: str, change: Callable[[Session], T]) -> T:
    live = runner.live.get(id)

    def checked() -> T:
        record = live and live.session.record
        if not live or not record or record.root.ended or record.status != "running":
            raise InputError(
                f"Run {id} is not at work in this process. Start another on its thread."
            )
        return change(live.session)

    async def on_its_loop(session: Session) -> T:
        async with session.journal.exclusive():
            return checked()

    if live is None or is_on_its_loop(live):
        return checked()
    return asyncio.run_coroutine_threadsafe(on_its_loop(live.session), live.session.loop).result()
