"""Signals: events that reach a run from outside, such as a message or the cancel of a subtask.

Whoever holds the run journals them. The sender checks them too, and so can say what is wrong.
"""

from collections.abc import Callable
from contextlib import suppress

from retinue.core import events
from retinue.core.errors import Conflict, InputError, choices
from retinue.core.limits import Limits
from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.engine.runtime.plans import create_task
from retinue.engine.runtime.session import Session
from retinue.storage.store import Store

MAX_MESSAGES = 200
"""The most messages that a user can send one run."""

OnAdded = Callable[[TaskRecord], object]


def check_signal(record: RunRecord, limits: Limits, signal: events.Event) -> None:
    """Raise `InputError` if the run, as it stands, cannot take the signal."""
    if not record.root.can_go_on:
        raise Conflict(f"Run {record.id} has ended. Start another on its thread.")
    match signal:
        case events.MessageSent(topic=None):
            if signal.to:
                _unfinished(record, signal.to)
            if len(record.user_messages) >= MAX_MESSAGES:
                raise InputError(f"A run can be sent {MAX_MESSAGES} messages. Start another.")
        case events.TaskChanged():
            _unfinished(record, signal.task or "")
        case events.QuestionAnswered():
            is_open = any(question.id == signal.question for question in record.open_questions())
            # Under a host the question is an interrupt, which only a resume of its graph ends.
            if record.status != "running" or record.steps or not is_open:
                raise Conflict(f"Run {record.id} is no longer at work with {signal.question} open.")
        case events.TaskCreated():
            subtasks = [task.id for task in record.tasks.values() if task.parent]
            for need in signal.needs:
                if need not in subtasks:
                    raise InputError(
                        f"The run has no subtask {need!r} to wait for. {choices(need, subtasks)}"
                    )
            if len(subtasks) >= limits.subtasks:
                raise InputError(f"The run is at its limit of {limits.subtasks} subtasks.")


def take_signal(session: Session, signal: events.Event, on_added: OnAdded | None) -> events.Event:
    """Journal a signal once, and return it as journaled. `on_added` starts a task that it adds."""
    record = session.record
    if taken := record.requests.get(signal.request_id or ""):
        return taken
    check_signal(record, session.view.limits, signal)
    signal = signal.model_copy()
    if isinstance(signal, events.TaskCreated):
        task = create_task(session.step(record.root), signal)
        if on_added:
            on_added(task)
    elif isinstance(signal, events.QuestionAnswered):
        session.add_answer(signal)
    elif signal.task:
        for task in record.tasks[signal.task].with_all_below():
            if task.can_go_on:
                session.journal.add(signal.model_copy(), task)
    else:
        session.journal.add(signal)
    return signal


async def listen_for_signals(
    session: Session, store: Store, cancel: Callable[[], object], on_added: OnAdded | None = None
) -> None:
    """Take what other processes send the run, until this is cancelled."""
    async for signal in store.signals(session.record.id, session.record.attempt):
        if isinstance(signal, events.RunHalted):
            cancel()
            continue
        with suppress(InputError):  # its sender finds the same fault, and reports it
            async with session.journal.exclusive():
                if not session.scheduler.is_closing:
                    take_signal(session, signal, on_added)


def _unfinished(record: RunRecord, id: str) -> None:
    if (task := record.tasks.get(id)) is None:
        raise InputError(f"Run {record.id} has no task {id[:80]!r}. {choices(id, record.tasks)}")
    if not task.can_go_on:
        raise Conflict(f"Task {id} of run {record.id} has ended: it is {task.status}.")
