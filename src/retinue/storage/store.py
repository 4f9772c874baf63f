"""What the engine needs from a place that keeps runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from retinue.core.errors import InputError, StoreError, choices
from retinue.core.events import JOURNAL_VERSION, Event, RunStarted, parse_event
from retinue.core.record import RunRecord
from retinue.core.run import RunStatus, RunSummary
from retinue.core.secrets import Redactor
from retinue.storage.blobs import Blobs
from retinue.storage.journal import Journal


@dataclass(frozen=True)
class RunFilter:
    thread: str | None = None
    status: str | None = None
    since: float | None = None
    before: float | None = None
    last: int | None = None
    owner: str | None = None
    """Empty for the runs that have none."""

    def __post_init__(self) -> None:
        if self.status and self.status not in (statuses := get_args(RunStatus)):
            raise InputError(f"{self.status!r} is no status. {choices(self.status, statuses)}")


class JournalStore(ABC):
    """Keeps journals. Under a LangGraph host this is all that there is."""

    @abstractmethod
    async def append(self, run: str, events: Sequence[Event], summary: RunSummary | None) -> None:
        """Commit all of the events or none of them."""

    @abstractmethod
    async def load(self, run: str) -> list[Event]:
        """The run's journal, in order; empty if there is no such run."""


class Store(JournalStore):
    """Also knows threads, keeps each run's files, and lets one process at a time advance a run."""

    home: Path | None = None
    """The folder for whatever else the team keeps; None when it keeps nothing."""

    place: str
    """Where it is, for messages."""
    blobs: Blobs

    def shared_journal(self, record: RunRecord, redactor: Redactor) -> Journal:
        """For a run that workers may be writing too."""
        return Journal(self, record, redactor)

    @abstractmethod
    async def load(self, run: str, after: int = 0) -> list[Event]:
        """Its events past the first so many."""

    @abstractmethod
    async def runs(self, wanted: RunFilter) -> list[RunSummary]:
        """Oldest first."""

    @abstractmethod
    async def delete(self, runs: Sequence[str]) -> list[str]:
        """Delete those that are not at work, and files that only they use. Returns their ids."""

    @abstractmethod
    async def ask_to_cancel(self, run: str) -> None: ...

    @abstractmethod
    async def cancellation(self, run: str) -> None:
        """Returns once someone has asked to cancel the run."""

    @abstractmethod
    def claim(self, run: str) -> AbstractAsyncContextManager[None]:
        """Hold the sole right to advance the run, or raise `RunBusy`. Dying lets go of it."""


class RunBusy(InputError):
    def __init__(self, run: str) -> None:
        super().__init__(f"Run {run} is at work already. Wait for it to end, or cancel it.")


def parse_journal(run: str, stored: Sequence[str], after: int = 0) -> list[Event]:
    events: list[Event] = []
    for line in stored:
        try:
            event = parse_event(line)
            if event.seq != after + len(events) + 1:
                raise ValueError("an event is missing")
        except ValueError:
            raise StoreError(
                f"Event {after + len(events) + 1} of run {run} cannot be read. "
                "The store is damaged, or a newer Retinue wrote it."
            ) from None
        if isinstance(event, RunStarted) and event.version > JOURNAL_VERSION:
            raise StoreError(f"A newer Retinue wrote run {run}. Upgrade Retinue to open it.")
        events.append(event)
    return events
