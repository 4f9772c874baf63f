"""Running under a LangGraph host: Studio, a user's own graph, or `team.graph` invoked directly."""

import contextvars
import copy
import uuid
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import asdict
from functools import cache, partial
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config, get_stream_writer
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command

from retinue.core.errors import InputError, StoreError
from retinue.core.events import Event, RunResumed, RunStarted
from retinue.core.record import RunRecord
from retinue.core.secrets import Redactor
from retinue.core.situation import Exchange
from retinue.core.text import as_json, storable
from retinue.core.threads import in_thread, iterate
from retinue.engine.host import Host
from retinue.engine.hosted_identity import check_hosted_run, check_hosted_thread, hosted_identity
from retinue.engine.inputs import checked_request
from retinue.engine.runs.opening import begin
from retinue.engine.runtime.agents import RunAgents
from retinue.engine.runtime.nesting import current_outer
from retinue.engine.runtime.session import Session
from retinue.engine.wiring.roster import Roster, roster_of
from retinue.storage.hosted import InStore, hosted_store
from retinue.storage.hosted_blobs import HostedBlobs
from retinue.storage.journal import Journal, JournalStore
from retinue.tracing.exports import langsmith_settings
from retinue.tracing.opentelemetry import prepare_spans

_CHECKPOINTER = "__pregel_checkpointer"
_END = object()


class HostedGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """A compiled graph that closes its run however an invocation ends, blocking or not."""

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncGenerator[Any, None]:
        async with Host() as host:
            inherited = config if config and "configurable" in config else ensure_config(config)
            given = inherited["configurable"]
            # Before a stranger's message enters the thread's state. Inside another graph it has.
            resuming = _only_resumes(input) or bool(given.get("checkpoint_ns"))
            said = input.get("messages") if isinstance(input, dict) else None
            checkpointer = given.get(_CHECKPOINTER, self.checkpointer)
            messages = said if isinstance(said, list) else []
            await check_hosted_thread(checkpointer, given, messages, resuming=resuming)
            with self._filtered_tracing(inherited) as filtered:
                chunks: Any = super().astream(input, host.config(filtered), **options)
            async with aclosing(chunks):
                while True:
                    # Entered anew each time, since a caller may ask for each chunk in another task.
                    with self._filtered_tracing(None):
                        if (chunk := await anext(chunks, _END)) is _END:
                            return
                    yield chunk

    @contextmanager
    def _filtered_tracing(self, config: RunnableConfig | None) -> Iterator[RunnableConfig | None]:
        """Apply the team's `tracing` inside. Gives the config with its tracers filtered."""
        roster = roster_of(self)
        assert roster
        redactor, before = (
            cache(roster.redactor),
            var_child_runnable_config.set(config or var_child_runnable_config.get()),
        )
        try:
            with langsmith_settings(roster.settings.tracing, lambda text: redactor().text(text)):
                yield var_child_runnable_config.get()
        finally:
            var_child_runnable_config.reset(before)

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Iterator[Any]:
        config = ensure_config(config)
        if inherited := config["configurable"].get(_CHECKPOINTER):
            config["configurable"][_CHECKPOINTER] = _awaitable(inherited)
        graph = self.copy({"checkpointer": _awaitable(self.checkpointer)})
        yield from iterate(graph.astream(input, config, **options))


def _only_resumes(input: Any) -> bool:
    return input is None or (isinstance(input, Command) and not (input.update or input.goto))


def _awaitable(checkpointer: Any) -> Any:
    """A checkpointer's blocking methods behind its async ones, which some do not implement."""
    if not isinstance(checkpointer, BaseCheckpointSaver):
        return checkpointer
    twin = copy.copy(checkpointer)
    for name in ("get_tuple", "put", "put_writes"):
        setattr(twin, f"a{name}", partial(in_thread, getattr(checkpointer, name)))
    return twin


async def begin_hosted(
    roster: Roster, messages: Sequence[AnyMessage], last_run: str | None
) -> None:
    if not messages:
        raise InputError('The team needs a request: {"messages": [("user", "...")]}.')
    # The step's own id names the run, so a host that runs the step again finds its journal.
    step = get_runtime().execution_info
    id = uuid.UUID(step.task_id).hex if step else uuid.uuid4().hex
    if outer := current_outer.get():
        id = outer.run_id(as_json([roster.settings.name, *roster.members]), id)
    if await _find(id):
        await reopen_hosted(roster, id)
        return
    await prepare_spans(roster.settings.tracing)
    given = get_config()["configurable"]
    if given.get("checkpoint_ns", "").count("|"):  # the team is a node of another graph
        refused = await check_hosted_thread(
            given.get(_CHECKPOINTER), given, messages, resuming=False
        )
        messages = [message for message in messages if message.id not in refused]
    request, history = _split(messages)
    started = RunStarted(
        run=id,
        thread=str(given.get("thread_id", id)),
        request=request,
        history=history,
        **asdict(hosted_identity(given)),
    )
    if outer:
        outside = outer.step.view.record.started
        started.thread = outside.thread if outside.is_on_a_thread else id
        started.login, started.trial = outside.login, outside.trial
        started.files = list(outer.step.workspace().files().values())
    elif last_run and (earlier := await _find(last_run)):
        started.files = list(earlier[1].files.values())
    _serve(roster, begin(Journal(_store(), RunRecord(started), _redactor(roster))))


async def reopen_hosted(roster: Roster, id: str) -> Session:
    host = Host.current()
    async with host.opening:
        if host.session:
            return host.session
        if not (found := await _find(id)):
            raise StoreError(
                f"The journal of run {id} is gone. Resume with the store that it began with."
            )
        await prepare_spans(roster.settings.tracing)
        journal = Journal(*found, _redactor(roster))
        RunAgents(roster, journal.record).check_complete()
        journal.add(RunResumed())
        return _serve(roster, journal)


def _serve(roster: Roster, journal: Journal) -> Session:
    write, this_node = get_stream_writer(), contextvars.copy_context()

    def to_custom_stream(event: Event) -> None:
        this_node.run(write, event.model_dump(mode="json", exclude_none=True))

    journal.listeners += [*roster.listeners(journal.record), to_custom_stream]
    outer = current_outer.get()
    user = journal.record.started.user
    blobs = outer.step.resources.blobs if outer else HostedBlobs(roster.settings.name, user)
    session = Host.current().session = Session(
        roster, journal, blobs, (), outer.step if outer else None
    )
    session.hosted = True
    if outer:
        outer.records.append(journal.record)
        outer.step.view.roster.shared.teams_met.add(roster)
    session.resources.memory = roster.memory(get_runtime().store)
    return session


def _redactor(roster: Roster) -> Redactor:
    own, outer = roster.redactor(), current_outer.get()
    return Redactor(own.secrets | outer.step.journal.redactor.secrets) if outer else own


def _store() -> JournalStore:
    settings = get_config()["configurable"]
    return hosted_store(settings.get(_CHECKPOINTER), str(settings.get("thread_id")))


async def _find(id: str) -> tuple[JournalStore, RunRecord] | None:
    hosts_store = get_runtime().store
    for store in [_store(), *([InStore(hosts_store)] if hosts_store else [])]:
        if events := await store.load(id):
            record = RunRecord.of(events)
            if not current_outer.get():
                check_hosted_run(record.started, get_config()["configurable"])
            return store, record
    return None


def _split(messages: Sequence[AnyMessage]) -> tuple[str, list[Exchange]]:
    """The request, which is the user's last message, and the thread before it."""
    history: list[Exchange] = []
    turns: list[tuple[str, list[str]]] = []
    for message in messages:
        if message.type == "system":
            history.append(
                Exchange(f"From the application: {storable(str(message.text))}", "Noted.")
            )
        elif message.type == "human":
            turns.append((storable(str(message.text)), []))
        elif message.type == "ai" and message.text and turns:
            turns[-1][1].append(storable(str(message.text)))
    *earlier, (request, replies) = turns or [("", [])]
    history += [Exchange(said, "\n\n".join(reply) or "(No answer.)") for said, reply in earlier]
    if replies:  # from an earlier node of the user's graph
        history.append(Exchange(request, "\n\n".join(replies)))
    return checked_request(request), history
