"""What can be done with a stored run without its team."""

import asyncio

from retinue.core.errors import InputError
from retinue.core.events import Event, RunEnded
from retinue.core.record import RunRecord
from retinue.core.secrets import Redactor
from retinue.storage.journal import Journal
from retinue.storage.store import RunBusy, Store

CANCELLED = "The run was cancelled."

_PATIENCE_SECONDS = 10


async def load_journal(store: Store, id: str) -> list[Event]:
    if id.isprintable() and (journal := await store.load(id)):
        return journal
    raise InputError(f"There is no run {id!r} {store.place}.")


async def load_record(store: Store, id: str) -> RunRecord:
    return RunRecord.of(await load_journal(store, id))


async def cancel(store: Store, id: str) -> RunRecord:
    """Whichever process is advancing the run stops it. If none is, this one marks it."""
    await load_journal(store, id)
    give_up = asyncio.get_running_loop().time() + _PATIENCE_SECONDS
    while True:
        try:
            async with store.claim(id):
                journal = Journal(store, await load_record(store, id), Redactor())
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
