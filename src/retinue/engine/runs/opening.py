"""How a run's journal starts."""

from collections.abc import Mapping
from typing import Any

from retinue.core.events import ContextWritten, Event, RunStarted, TaskCreated
from retinue.core.names import SUPERVISOR
from retinue.core.order import Order
from retinue.core.plan import Plan
from retinue.core.record import ROOT, RunRecord
from retinue.core.secrets import Redactor
from retinue.storage.journal import Journal


def run_started(order: Order, **more: Any) -> RunStarted:
    about = order.model_dump(
        include={"thread", "request", "limits", "user", "owner", "login", "trial"}
    )
    return RunStarted(run=order.id, **about, **more)


def first_steps(request: str, context: Mapping[str, Any]) -> list[Event]:
    return [
        TaskCreated(task=ROOT, agent=SUPERVISOR, brief=request),
        *(ContextWritten(key=key, value=value) for key, value in context.items()),
    ]


def begin(journal: Journal, context: Mapping[str, Any] | None = None) -> Journal:
    """Give a new journal its root task."""
    for event in first_steps(journal.record.started.request, context or {}):
        journal.add(event)
    return journal


def difference(
    record: RunRecord, order: Order, plan: Plan | None, redactor: Redactor
) -> str | None:
    """What the run began with that is not as in this order, if anything."""
    started, writes = record.started, record.context.items()
    context = {key: first.value for key, (first, *_) in writes if not first.task}
    briefs = {(task.created.label, task.brief) for task in record.root.subtasks}
    same = {
        "another request": started.request == order.request,
        "another thread": started.thread == order.thread,
        "other files": _has_files(started, order),
        "other context": context == order.context,
        "another plan": started.planned == (plan is not None)
        and all((s.id, redactor.text(s.task)) in briefs for s in (plan.subtasks if plan else ())),
    }
    return next((what for what, is_same in same.items() if not is_same), None)


def _has_files(started: RunStarted, order: Order) -> bool:
    given = {file.path: file.digest for file in order.files}
    kept = {file.path: file.digest for file in started.files}
    attached = given if started.attached is None else started.attached
    return given == {path: kept.get(path) for path in attached}
