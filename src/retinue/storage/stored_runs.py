"""What can be done with a stored run without its team."""

import asyncio
import json
from itertools import takewhile

from retinue.core.errors import InputError
from retinue.core.events import Event, RunEnded
from retinue.core.record import RunRecord
from retinue.core.run import RunSummary
from retinue.core.secrets import Redactor
from retinue.storage.store import RunBusy, RunFilter, Store, parse_journal

CANCELLED = "The run was cancelled."

_PATIENCE_SECONDS = 10


async def load_journal(store: Store, id: str) -> list[Event]:
    if id.isprintable() and (journal := await store.load(id)):
        return journal
    raise InputError(f"There is no run {id!r} {store.place}.")


async def load_record(store: Store, id: str) -> RunRecord:
    return RunRecord.of(await load_journal(store, id))


async def thread_of(store: Store, thread: str, owner: str | None) -> list[RunSummary]:
    return await store.runs(RunFilter(thread=thread, owner=owner or ""))


async def runs_before(store: Store, record: RunRecord) -> list[RunSummary]:
    """Those of its thread."""
    thread = await thread_of(store, record.started.thread, record.started.owner)
    return list(takewhile(lambda run: run.id != record.id, thread))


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


async def cancel(store: Store, id: str) -> RunRecord:
    """Whichever process is advancing the run stops it. If none is, this one marks it."""
    await load_journal(store, id)
    give_up = asyncio.get_running_loop().time() + _PATIENCE_SECONDS
    while True:
        try:
            async with store.claim(id):
                journal = store.shared_journal(await load_record(store, id), Redactor())
                if journal.record.status in ("running", "needs_input"):
                    journal.add(RunEnded(status="cancelled", reason=CANCELLED))
                    await journal.commit()
                return journal.record
        except RunBusy:
            if asyncio.get_running_loop().time() > give_up:
                raise InputError(
                    f"The process that holds run {id} does not respond. End it."
                ) from None
            await store.ask_to_cancel(id)
            await asyncio.sleep(0.02)
