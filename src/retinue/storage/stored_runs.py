"""What can be done with a stored run without its team."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Sequence

from retinue.core.errors import InputError
from retinue.core.events import Event, RunEnded, RunResumed
from retinue.core.identity import Identity
from retinue.core.outcome import CANCELLED
from retinue.core.record import RunRecord
from retinue.core.run import RunSummary
from retinue.core.secrets import Redactor
from retinue.storage.store import RunBusy, RunFilter, Store, Unreadable, parse_journal

logger = logging.getLogger("retinue")

_OPEN = ("running", "needs_input")

_PATIENCE_SECONDS = 10


async def load_journal(store: Store, id: str) -> list[Event]:
    if id.isprintable() and (journal := await store.load(id)):
        return journal
    raise InputError(f"There is no run {id!r} {store.place}.")


async def load_record(store: Store, id: str) -> RunRecord:
    return RunRecord.of(await load_journal(store, id))


async def load_journals(store: Store, wanted: RunFilter) -> AsyncGenerator[list[Event], None]:
    """Those of the runs that match. One that cannot be read never hides the others."""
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
        del line[places.get(run.forked_from, len(line)) :]
        if run.id == id:
            break
        places[run.id] = len(line)
        line.append(run)
    return line


async def other_forks(store: Store, thread: Sequence[RunSummary], id: str) -> list[list[Event]]:
    """The journals of the runs that stem from the same original as this one, newest first."""
    origins: dict[str, str] = {}
    for run in thread:
        origins[run.id] = origins.get(run.forked_from or "", run.forked_from or run.id)
    others = [other for other in origins if other != id and origins[other] == origins.get(id)]
    return [journal for other in reversed(others) if (journal := await store.load(other))]


async def export_run(store: Store, id: str, learned: list[tuple[str, str]]) -> str:
    """All that a replay needs, as JSON. Where its team lay on this machine is left out."""
    journal = await load_journal(store, id)
    earlier = [
        run.model_dump(mode="json") for run in await runs_before(store, RunRecord.of(journal))
    ]
    stored = [
        event.model_dump(mode="json", exclude_none=True, exclude={"team"}) for event in journal
    ]
    return json.dumps({"earlier": earlier, "learned": learned, "journal": stored}, indent=1) + "\n"


def import_run(exported: str) -> tuple[list[Event], list[RunSummary], list[tuple[str, str]]]:
    content = json.loads(exported)
    journal = parse_journal("in the recording", [json.dumps(event) for event in content["journal"]])
    return (
        journal,
        [RunSummary.model_validate(run) for run in content["earlier"]],
        content["learned"],
    )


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

    give_up = asyncio.get_running_loop().time() + _PATIENCE_SECONDS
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
                raise InputError(
                    f"The process that holds run {id} does not respond. End it."
                ) from None
            if record.status in _OPEN:
                await store.ask_to_cancel(id, record.attempt)
            await asyncio.sleep(0.02)
    return record
