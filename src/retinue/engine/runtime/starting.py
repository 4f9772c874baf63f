"""The first events of a run's journal."""

from collections.abc import Mapping
from typing import Any

from retinue.core.events import ContextWritten, Event, TaskCreated
from retinue.core.names import SUPERVISOR
from retinue.core.record import ROOT
from retinue.storage.journal import Journal


def first_steps(request: str, context: Mapping[str, Any]) -> list[Event]:
    return [
        TaskCreated(task=ROOT, agent=SUPERVISOR, brief=request),
        *(ContextWritten(key=key, value=value) for key, value in context.items()),
    ]


def begin(journal: Journal, context: Mapping[str, Any] | None = None) -> Journal:
    """Give a new journal its root task, and its shared keys their first values."""
    for event in first_steps(journal.record.started.request, context or {}):
        journal.add(event)
    return journal
