"""What can be done with a stored run without its team."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from retinue.core.collector import rare_collections
from retinue.core.errors import InputError
from retinue.core.events import ContextWritten, Event, RunEnded, RunHalted, RunResumed, RunStarted
from retinue.core.identity import Identity
from retinue.core.outcome import CANCELLED
from retinue.core.record import RunRecord
from retinue.core.run import RunSummary
from retinue.core.secrets import Redactor
from retinue.core.sharing import ContextKeys
from retinue.core.situation import Exchange
from retinue.core.thread_history import recalled_runs
from retinue.storage.store import RunBusy, RunFilter, Store, Unreadable, parse_journal

logger = logging.getLogger("retinue")

_OPEN = ("running", "needs_input")

PATIENCE_SECONDS = 10
_PAGE = 5_000
_FOLLOW_SECONDS = 0.05


async def load_journal(store: Store, id: str) -> list[Event]:
    if id.isprintable() and (journal := await store.load(id)):
        return journal
    raise _no_run(store, id)


async def load_record(store: Store, id: str) -> RunRecord:
    if record := await find_record(store, id):
        return record
    raise _no_run(store, id)


async def find_record(store: Store, id: str) -> RunRecord | None:
    if not (id.isprintable() and (page := await store.load(id, most=_PAGE))):
        return None
    record = RunRecord.of(page)
    if len(page) == _PAGE:
        await catch_up(store, record)
    return record


async def catch_up(store: Store, record: RunRecord) -> None:
    """Fold in the stored events that the record lacks, a page at a time to save memory."""
    while page := await store.load(record.id, record.length, _PAGE):
        with rare_collections:
            for event in page:
                record.apply(event)


def _no_run(store: Store, id: str) -> InputError:
    return InputError(f"There is no run {id!r} {store.place}.")


async def load_journals(store: Store, wanted: RunFilter) -> AsyncGenerator[list[Event], None]:
    """Yield the journals of the runs that match. One that cannot be read never hides the others."""
    for summary in await store.runs(wanted):
        try:
            if journal := await store.load(summary.id):
                yield journal
        except Unreadable as error:
            logger.warning("%s", error)


async def thread_of(store: Store, who: Identity, thread: str) -> list[RunSummary]:
    """The user's runs on the thread, oldest first."""
    return await store.runs(RunFilter(thread=thread, owner=who.owner or "", user=who.user or ""))


async def runs_before(store: Store, record: RunRecord) -> list[RunSummary]:
    """The earlier runs on this run's thread, oldest first."""
    thread = await thread_of(store, record.started.identity, record.started.thread)
    return before(thread, record.id)


def before(thread: Sequence[RunSummary], id: str) -> list[RunSummary]:
    """The runs that lead up to this one, which need not have begun.

    A fork stands in place of its original, and of all that followed that.
    """
    line, places = list[RunSummary](), dict[str | None, int]()
    for run in thread:
        if run.forked_from:
            del line[places.get(run.forked_from, len(line)) :]
        if run.id == id:
            break
        places[run.id] = len(line)
        line.append(run)
    return line


async def own_history(store: Store, earlier: Sequence[RunSummary]) -> list[Exchange] | None:
    """The history after these runs of a thread, if a chat client gave the start of it."""
    with suppress(Unreadable):
        match await store.load(earlier[-1].id, most=1) if earlier else []:
            case [RunStarted(has_own_history=True, history=history)]:
                now: dict[str | None, Exchange] = {run.id: run.exchange for run in earlier}
                return [*(now.get(each.run, each) for each in history), earlier[-1].exchange]
    return None


async def other_forks(store: Store, thread: Sequence[RunSummary], id: str) -> list[list[Event]]:
    """The journals of the runs that stem from the same original as this one, newest first."""
    origins: dict[str, str] = {}
    for run in thread:
        origins[run.id] = origins.get(run.forked_from or "", run.forked_from or run.id)
    others = [other for other in origins if other != id and origins[other] == origins.get(id)]
    return [journal for other in reversed(others) if (journal := await store.load(other))]


class RecordedRun(NamedTuple):
    """A run, with all that a replay needs of its thread."""

    journal: list[Event]
    earlier: list[RunSummary]
    recalled: list[list[Event]]
    """The journals of the earlier runs whose calls this run's prompts may show."""


async def recorded_run(store: Store, id: str) -> RecordedRun:
    journal = await load_journal(store, id)
    earlier = await runs_before(store, RunRecord.of(journal))
    history = [run.exchange for run in earlier]
    agents = {event.agent for event in journal if event.agent}
    runs = [run for agent in sorted(agents) for run in recalled_runs(history, [agent]).values()]
    return RecordedRun(journal, earlier, [each for run in runs if (each := await store.load(run))])


async def export_run(store: Store, id: str, learned: list[tuple[str, str]]) -> str:
    """Write all that a replay needs as JSON, without the path of the run's team on this machine."""

    def plain(journal: list[Event]) -> list[Any]:
        return [e.model_dump(mode="json", exclude_none=True, exclude={"team"}) for e in journal]

    journal, earlier, recalled = await recorded_run(store, id)
    content = {
        "earlier": [run.model_dump(mode="json") for run in earlier],
        "recalled": [*map(plain, recalled)],
        "learned": learned,
        "journal": plain(journal),
    }
    return json.dumps(content, indent=1) + "\n"


def import_run(exported: str) -> tuple[RecordedRun, list[tuple[str, str]]]:
    """The run, and the learned examples that it was routed with."""
    content = json.loads(exported)
    journal, *recalled = (
        parse_journal("in the recording", [json.dumps(event) for event in each])
        for each in (content["journal"], *content.get("recalled", ()))
    )
    earlier = [RunSummary.model_validate(run) for run in content["earlier"]]
    return RecordedRun(journal, earlier, recalled), content["learned"]


async def cancel(store: Store, id: str, seen: int | None = None) -> RunRecord:
    """Whichever process is advancing the run stops it. If none is, this one marks it.

    `seen` is how long the journal was when the cancel was asked for. If the run has ended and
    been resumed since, that resume stands.
    """
    stored = await load_journal(store, id)
    record = RunRecord.of(stored[: (seen := seen or len(stored))])

    async def resumed_since() -> bool:
        for event in await store.load(id, record.length):
            if isinstance(event, RunResumed) and event.seq > seen and record.status not in _OPEN:
                return True
            record.apply(event)
        return False

    give_up = asyncio.get_running_loop().time() + PATIENCE_SECONDS
    while not await resumed_since():
        try:
            async with store.claim(id):
                if not await resumed_since() and record.status in _OPEN:
                    journal = store.shared_journal(record, Redactor())
                    journal.add(RunEnded(status="cancelled", reason=CANCELLED))
                    await journal.commit()
                break
        except RunBusy:
            if asyncio.get_running_loop().time() > give_up:
                raise Unresponsive(id) from None
            if record.status in _OPEN:
                halt = RunHalted(reason=CANCELLED, request_id="cancel")
                await store.post_signal(id, record.attempt, halt)
            await asyncio.sleep(0.02)
    return record


class Unresponsive(InputError):
    def __init__(self, id: str) -> None:
        super().__init__(f"The process that holds run {id} does not respond. Try again, or end it.")


async def follow(store: Store, id: str, after: int = 0) -> AsyncGenerator[Event, None]:
    """The run's events past the first so many, until it rests."""
    if after < 0:
        raise InputError(f"after is how many events to skip, so it cannot be {after}.")
    news, rests, read = await load_journal(store, id), False, 0
    while True:
        for event in news:
            rests = isinstance(event, RunEnded) or (rests and not isinstance(event, RunResumed))
            read = event.seq
            if read > after:
                yield event
        if rests:
            return
        await asyncio.sleep(_FOLLOW_SECONDS)
        if not (from_the_last := await store.load(id, read - 1)):
            raise InputError(f"Run {id} was deleted.")
        news = from_the_last[1:]


async def shared_values(
    store: Store, earlier: Sequence[RunSummary], keys: ContextKeys
) -> dict[str, Any]:
    """The shared keys as these runs of a thread have left them.

    The last began with all that was written before it. An older one may have been resumed since.
    """
    if not (keys and earlier):
        return {}
    last, writes = earlier[-1], list[ContextWritten]()
    for run in (run for run in earlier if run is last or run.updated > last.started):
        written = (event for event in await store.load(run.id) if isinstance(event, ContextWritten))
        writes += (w for w in written if run is last or (w.task and w.time > last.started))
    writes.sort(key=lambda write: write.time)
    changed = dict.fromkeys(write.key for write in writes if write.key in keys)
    return {key: keys[key].after(w for w in writes if w.key == key) for key in changed}
