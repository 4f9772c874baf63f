"""What the engine needs from a place that keeps runs."""

import asyncio
import logging
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, get_args

from pydantic import BaseModel

from retinue.core.errors import InputError, StoreError, choices
from retinue.core.events import JOURNAL_VERSION, Event, RunStarted, parse_event
from retinue.core.identity import Identity
from retinue.core.record import RunRecord
from retinue.core.run import RunStatus, RunSummary
from retinue.core.secrets import Redactor
from retinue.core.text import storable
from retinue.storage.blobs import Blobs
from retinue.storage.journal import Journal, JournalStore

if TYPE_CHECKING:
    from retinue.storage.items import ItemStore

logger = logging.getLogger("retinue")

POLL_SECONDS = 0.2

Row = TypeVar("Row", bound=BaseModel)
Thread = tuple[str | None, str]
"""An owner, and the id of one of its threads."""
_DIGEST = re.compile(r'"digest":"(\w{64})"')


@dataclass(frozen=True)
class RunFilter:
    thread: str | None = None
    status: str | None = None
    since: float | None = None
    before: float | None = None
    last: int | None = None
    owner: str | None = None
    """The runs' owner. An empty text finds the runs that have none."""
    user: str | None = None
    """The runs' user. An empty text finds the runs that have none."""
    agent: str | None = None
    """An agent that has held any of the run's tasks."""
    text: str | None = None
    """Words that are all in its request or answer, in any case; or else its id."""
    waits_for: str | None = None
    """A kind of question; see `RunSummary.waits_for`."""

    def __post_init__(self) -> None:
        if self.user is not None:  # as `run` does, for an id that is a number
            object.__setattr__(self, "user", str(self.user))
        if self.last is not None and self.last < 0:
            raise InputError(f"last is how many runs to list, so it cannot be {self.last}.")
        if self.status and self.status not in (statuses := get_args(RunStatus)):
            raise InputError(f"{self.status!r} is no status. {choices(self.status, statuses)}")

    @cached_property
    def terms(self) -> list[tuple[str, ...]]:
        """The alternatives for each search. A run's `searched_text` must hold one of each."""
        tags = {"agent": self.agent, "waits_for": self.waits_for}
        as_an_id = _tag("id", (self.text or "").strip())
        words = [(word, as_an_id) for word in _folded(self.text or "").split()]
        return [*((_tag(name, value),) for name, value in tags.items() if value), *words]

    def matches(self, run: RunSummary) -> bool:
        return (
            (self.status is None or self.status == run.status)
            and (self.thread is None or self.thread == run.thread)
            and (self.owner is None or self.owner == (run.owner or ""))
            and (self.user is None or self.user == (run.user or ""))
            and (not self.since or self.since <= run.started)
            and (not self.before or run.started < self.before)
            and (not self.terms or self._is_found_in(searched_text(run)))
        )

    def _is_found_in(self, searched: str) -> bool:
        return all(any(term in searched for term in some) for some in self.terms)


def searched_text(run: RunSummary) -> str:
    tags = [*(_tag("agent", a) for a in run.agents), *(_tag("waits_for", k) for k in run.waits_for)]
    return "".join([_tag("id", run.id), *tags]) + _folded(f"{run.request} {run.answer or ''}")


def _tag(name: str, value: str) -> str:
    """Spell a tag in private-use characters, so that no word that a person looks for is in it."""
    return "".join(chr(0xE000 + byte) for byte in f"\0{name}:{value}\0".encode(errors="replace"))


def _folded(text: str) -> str:
    return storable(text).replace("\0", " ").casefold()


@dataclass(frozen=True)
class Withdrawn:
    runs: Collection[str] = ()
    schedules: int = 0
    digests: Collection[str] = ()
    """The digests of the files that the queued runs were given."""


class Store(JournalStore):
    """Keeps journals, threads and files, and lets one process at a time advance a run."""

    home: Path | None = None
    """The store's own folder, for memory and learned examples, or None if it keeps nothing."""
    former_files: Sequence[Path] = ()
    """The files in which an earlier release kept memory and learned examples; see `adoption`."""
    shared_items: "ItemStore | None" = None
    """The place for memory and learned examples instead, if several machines share the store."""

    place: str
    """The store's location, as messages name it."""
    blobs: Blobs

    def shared_journal(self, record: RunRecord, redactor: Redactor) -> Journal:
        """Open the journal of a run that workers may be writing too."""
        return Journal(self, record, redactor)

    @abstractmethod
    async def load(self, run: str, after: int = 0, most: int | None = None) -> list[Event]:
        """Load up to `most` of the run's events, past the first `after`."""

    @abstractmethod
    async def runs(self, wanted: RunFilter) -> list[RunSummary]:
        """List the summaries of the runs that match, oldest first."""

    @abstractmethod
    async def check_thread(self, who: Identity, thread: str) -> None:
        """Raise `Conflict` for another user's thread. A run's first commit checks that again."""

    @abstractmethod
    async def delete(self, runs: Sequence[str]) -> list[str]:
        """Delete the runs that are not at work, and files that only they use. Returns their ids."""

    async def owners_of(self, user: str) -> set[str | None]:
        """Find the owners for whom the store holds anything of a user of this name."""
        return {run.owner for run in await self.runs(RunFilter(user=user))}

    async def queued_threads(self) -> set[Thread]:
        """The threads for which a server has accepted work that is still to be done."""
        return set()

    async def withdraw_requests(self, who: Identity) -> Withdrawn:
        """Delete what servers have queued or scheduled for the user, or owe about the user."""
        return Withdrawn()

    @abstractmethod
    async def erase(self, digests: Collection[str]) -> int:
        """Leave no trace of what was deleted, nor of those contents that nothing uses any more.

        Returns how many of the contents are gone.
        """

    @abstractmethod
    async def post_signal(self, run: str, attempt: int, signal: Event) -> None:
        """Leave a signal for whoever holds that attempt at the run, and for no later one."""

    @abstractmethod
    async def drop_signal(self, run: str, request_id: str) -> None: ...

    @abstractmethod
    async def posted_signals(self, run: str, attempt: int) -> Iterable[str]:
        """Return the signals for that attempt at the run as they are stored, oldest first."""

    async def signals(self, run: str, attempt: int) -> AsyncIterator[Event]:
        """Yield each signal that is posted for that attempt at the run, once."""
        known: set[str] = set()
        while True:
            await asyncio.sleep(POLL_SECONDS)
            posted = [*await self.posted_signals(run, attempt)]
            for stored in posted:
                if stored not in known:
                    yield parse_event(stored)
            known = {*posted}

    @abstractmethod
    def claim(self, run: str) -> AbstractAsyncContextManager[None]:
        """Hold the sole right to advance the run, or raise `RunBusy`. Dying lets go of it."""


class RunBusy(InputError):
    def __init__(self, run: str) -> None:
        super().__init__(f"Run {run} is at work already. Wait for it to end, or cancel it.")


class Unreadable(StoreError):
    """One run cannot be read. The store's other runs may be sound."""


def readable(kind: type[Row], stored: Iterable[str]) -> list[Row]:
    """The rows that can be read, so that one bad row never hides or stops the others."""
    rows = []
    for text in stored:
        try:
            rows.append(kind.model_validate_json(text))
        except ValueError:
            _warn_once(kind.__name__, text[: text.find(",")][:80])
    return rows


@lru_cache(maxsize=1_000)
def _warn_once(kind: str, start: str) -> None:
    logger.warning("A stored %s cannot be read, and is passed over: %s", kind, start)


def digests_in(stored: Iterable[str]) -> set[str]:
    """Find the digests of the files that these stored events, jobs or uploads mention."""
    return {digest for text in stored for digest in _DIGEST.findall(text)}


def parse_journal(run: str, stored: Sequence[str], after: int = 0) -> list[Event]:
    events: list[Event] = []
    for line in stored:
        try:
            event = parse_event(line)
            if event.seq != after + len(events) + 1:
                raise ValueError("an event is missing")
        except ValueError:
            raise Unreadable(
                f"Event {after + len(events) + 1} of run {run} cannot be read. "
                "The store is damaged, or a newer Retinue wrote it."
            ) from None
        if isinstance(event, RunStarted) and event.version > JOURNAL_VERSION:
            raise Unreadable(f"A newer Retinue wrote run {run}. Upgrade Retinue to open it.")
        events.append(event)
    return events
