"""How a run's journal starts."""

from collections.abc import Mapping
from typing import Any

from retinue.core.events import ContextWritten, Event, RunStarted, TaskCreated
from retinue.core.names import SUPERVISOR
from retinue.core.order import Order
from retinue.core.record import ROOT
from retinue.storage.journal import Journal


def run_started(order: Order, **more: Any) -> RunStarted:
    about = order.model_dump(include={"thread", "request", "limits", "user", "owner", "login"})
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
