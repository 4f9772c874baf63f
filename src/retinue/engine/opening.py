"""Starting a run's journal."""

from typing import Any

from retinue.core.errors import InputError
from retinue.core.events import ContextWritten, RunStarted, TaskCreated
from retinue.core.limits import MAX_REQUEST_CHARS
from retinue.core.names import SUPERVISOR
from retinue.core.order import Order
from retinue.core.record import ROOT, RunRecord
from retinue.core.secrets import Redactor
from retinue.core.text import storable
from retinue.storage.journal import Journal
from retinue.storage.store import JournalStore


def checked_request(request: object) -> str:
    if not isinstance(request, str):
        raise InputError(f"A request is text, not a {type(request).__name__}.")
    if not request.strip():
        raise InputError("The request is empty. Say what the team should do.")
    if len(request) > MAX_REQUEST_CHARS:
        raise InputError(
            f"The request has {len(request):,} characters, and the limit is "
            f"{MAX_REQUEST_CHARS:,}. Attach the long part as a file."
        )
    return storable(request)


def opening_events(order: Order, **more: Any) -> list[Any]:
    """How the order's journal starts. `more` goes into the first event."""
    about = order.model_dump(include={"thread", "request", "limits", "user", "owner"})
    return [
        RunStarted(run=order.id, **about, **more),
        TaskCreated(task=ROOT, agent=SUPERVISOR, brief=order.request),
        *(ContextWritten(key=key, value=value) for key, value in order.context.items()),
    ]


def open_journal(store: JournalStore, started: RunStarted, redactor: Redactor) -> Journal:
    journal = Journal(store, RunRecord(started), redactor)
    journal.add(TaskCreated(task=ROOT, agent=SUPERVISOR, brief=started.request))
    return journal
