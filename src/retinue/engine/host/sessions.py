"""Giving a host's invocation a session, with the host's streams and store."""

import asyncio
import contextvars
from typing import Any

from langgraph.config import get_config, get_stream_writer
from langgraph.runtime import get_runtime

from retinue.core.events import Event, Progress, RunStarted
from retinue.core.secrets import Redactor
from retinue.engine.host.caller_config import callers_settings
from retinue.engine.host.conversation import ThreadInput
from retinue.engine.host.invocation import Invocation
from retinue.engine.runtime.nesting import current_outer
from retinue.engine.runtime.session import Session
from retinue.engine.runtime.signals import listen_for_signals
from retinue.engine.wiring.roster import Roster
from retinue.storage.blobs import Blobs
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


def blobs_for(roster: Roster, store: JournalStore | None, started: RunStarted) -> Blobs:
    if outer := current_outer.get():
        return outer.step.resources.blobs
    return (
        store.blobs if isinstance(store, Store) else HostedBlobs(roster.settings.name, started.user)
    )


def open_session(
    invocation: Invocation,
    roster: Roster,
    journal: Journal,
    said: ThreadInput,
    cursor: int,
    deps: Any,
) -> None:
    """Give the invocation its session. `cursor` is the last event that the state shows."""
    write, this_node = get_stream_writer(), contextvars.copy_context()

    def to_custom_stream(event: Event) -> None:
        is_a_tools_own = isinstance(event, Progress) and event.name is None
        chunk = event.model_dump(mode="json", exclude_none=True)
        this_node.run(write, chunk.get("data") if is_a_tools_own else chunk)

    record, outer, store = journal.record, current_outer.get(), journal.store
    journal.listeners += roster.listeners(record)
    if outer:
        outer.note_opened(record)
        outer.step.view.roster.shared.teams_met.add(roster)
    else:
        journal.listeners.append(to_custom_stream)
    blobs = blobs_for(roster, store, record.started)
    session = invocation.session = Session(
        roster, journal, blobs, (), outer.step if outer else None, deps
    )
    session.view.history = record.started.history or journal.redactor.scrub(said.history)
    session.view.earlier_recap = said.recap[0], journal.redactor.text(said.recap[1])
    session.view.instructions = journal.redactor.text(said.instructions)
    hosts_store = get_runtime().store
    is_the_outer_teams = outer and hosts_store is outer.step.resources.store
    session.resources.memory = roster.memory(None if is_the_outer_teams else hosts_store)
    session.resources.store = roster.store_for_tools(hosts_store)
    session.resources.configurable = callers_settings(get_config()["configurable"])
    # The node of a task that asked after the cursor may have ended, and will then not run again.
    session.scheduler.stop_waiting_for(
        record.tasks[question.task]
        for question in record.open_questions()
        if record.questions[question.id].seq > cursor
    )
    if isinstance(store, Store):
        listening = listen_for_signals(session, store, session.scheduler.cancel)
        invocation.held.callback(asyncio.create_task(listening).cancel)
