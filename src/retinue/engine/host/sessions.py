"""Giving a host's invocation a session, with the host's streams and store."""

import asyncio
import contextvars

from langgraph.config import get_stream_writer
from langgraph.runtime import get_runtime

from retinue.core.events import Event
from retinue.core.secrets import Redactor
from retinue.engine.host.conversation import Said
from retinue.engine.host.invocation import Invocation
from retinue.engine.runtime.nesting import current_outer
from retinue.engine.runtime.session import Session
from retinue.engine.wiring.roster import Roster
from retinue.storage.hosted_blobs import HostedBlobs
from retinue.storage.journal import Journal, JournalStore
from retinue.storage.store import Store


def redactor_for(roster: Roster) -> Redactor:
    own, outer = roster.redactor(), current_outer.get()
    return Redactor(own.secrets | outer.step.journal.redactor.secrets) if outer else own


async def claim(invocation: Invocation, store: JournalStore | None, run: str) -> bool:
    """Hold the run for this invocation, if it is in a store that other processes can use."""
    if isinstance(store, Store):
        await invocation.held.enter_async_context(store.claim(run))
    return isinstance(store, Store)


def open_session(
    invocation: Invocation, roster: Roster, journal: Journal, said: Said, cursor: int
) -> None:
    """`cursor` is the last event that the state shows."""
    write, this_node = get_stream_writer(), contextvars.copy_context()

    def to_custom_stream(event: Event) -> None:
        this_node.run(write, event.model_dump(mode="json", exclude_none=True))

    record, outer, store = journal.record, current_outer.get(), journal.store
    journal.listeners += [*roster.listeners(record), to_custom_stream]
    if outer:
        blobs = outer.step.resources.blobs
        outer.records.append(record)
        outer.step.view.roster.shared.teams_met.add(roster)
    elif isinstance(store, Store):
        blobs = store.blobs
    else:
        blobs = HostedBlobs(roster.settings.name, record.started.user)
    session = invocation.session = Session(
        roster, journal, blobs, (), outer.step if outer else None
    )
    session.view.history = record.started.history or journal.redactor.scrub(said.history)
    session.view.instructions = journal.redactor.text(said.instructions)
    session.resources.memory = roster.memory(get_runtime().store)
    # The node of a task that asked after the cursor may have ended, and will then not run again.
    session.scheduler.stop_waiting_for(
        record.tasks[question.task]
        for question in record.open_questions()
        if record.questions[question.id].seq > cursor
    )
    if isinstance(store, Store):
        asked = asyncio.create_task(store.cancellation(record.id, record.attempt))
        asked.add_done_callback(lambda _: None if asked.cancelled() else session.scheduler.cancel())
        invocation.held.callback(asked.cancel)
