"""Runs in Retinue's own store: starting, resuming and cancelling them."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.graph.state import CompiledStateGraph

from retinue.core import events
from retinue.core.agent import Agent
from retinue.core.errors import InputError
from retinue.core.names import new_id
from retinue.core.order import Order
from retinue.core.plan import Plan
from retinue.core.record import RunRecord
from retinue.core.run import Run, RunSummary
from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread
from retinue.core.views import as_run
from retinue.engine.agent_graph import agent_graph
from retinue.engine.fanout import start_side_work
from retinue.engine.host import Host
from retinue.engine.inputs import checked_context, checked_id, checked_limits, checked_plan
from retinue.engine.learning import learn_from
from retinue.engine.opening import checked_request, opening_events
from retinue.engine.plans import create_plan
from retinue.engine.roster import Roster
from retinue.engine.session import Session
from retinue.engine.staff import Staff
from retinue.engine.team_graph import build_team_graph
from retinue.engine.user_answers import read_answers
from retinue.storage import stored_runs
from retinue.storage.attachments import attach, keep
from retinue.storage.journal import Journal, Listener
from retinue.storage.store import RunBusy, Store
from retinue.storage.stored_runs import load_record, runs_before, thread_of
from retinue.tracing.exports import langsmith_settings
from retinue.tracing.notebook import shown_live
from retinue.tracing.spans import prepare_spans


@dataclass(frozen=True)
class Options:
    """What starting and resuming have in common."""

    limits: Mapping[str, Any] | None = None
    on_event: Listener | None = None
    tokens: bool = False


@dataclass
class LiveRun:
    session: Session
    work: asyncio.Task[Any]
    cancelled: bool = False

    def cancel(self) -> None:
        """From any thread. Only once, since a second would cut short the recording of the first."""
        if not self.cancelled:
            self.cancelled = True
            self.session.loop.call_soon_threadsafe(self.work.cancel)

    def suspend(self) -> None:
        """Stop as a crash would, so that the run stays `running` for the next process."""
        self.session.suspended = not self.cancelled or self.session.suspended
        self.cancel()


@dataclass
class Runner:
    roster: Roster
    store: Store
    source: str | None = None
    """Where the command line can find this team again."""
    model: str | None = None
    """The model that it needs to be given again: one that the team itself does not name."""
    live: dict[str, LiveRun] = field(default_factory=dict)
    outlives_its_process: ClassVar[bool] = False
    """Whether a run that a crash left `running` is in fact still at work, elsewhere."""

    @cached_property
    def graph(self) -> CompiledStateGraph[Any, Any, Any, Any]:
        return build_team_graph(self.roster)

    async def order(
        self,
        request: str,
        *,
        id: str | None = None,
        thread: str | None = None,
        user: str | None = None,
        owner: str | None = None,
        files: Iterable[str | PathLike[str]] = (),
        context: Mapping[str, Any] | None = None,
        limits: Mapping[str, Any] | None = None,
    ) -> Order:
        """Check all that a caller gave. What comes back holds no secret."""
        redactor = self.roster.redactor()
        id = checked_id(id, "run") if id is not None else new_id()
        return Order(
            id=id,
            request=redactor.text(checked_request(request)),
            thread=checked_id(thread, "thread") if thread is not None else id,
            user=user and checked_id(user, "user"),
            owner=owner,
            limits=checked_limits(self.roster, limits),
            context=redactor.scrub(checked_context(self.roster, context or {})),
            files=await in_thread(keep, files, self.store.blobs) if files else [],
        )

    async def start(self, order: Order, options: Options, plan: Plan | None = None) -> Run:
        await self.prepare()
        roster = await self.roster_for(None)
        plan = plan and checked_plan(roster, plan, order.limits)
        async with self.store.claim(order.id):
            if stored := await self.store.load(order.id):
                return await self._rejoin(RunRecord.of(stored), order, options)
            earlier = await thread_of(self.store, order.thread, order.owner)
            journal = self._open(order, earlier, planned=plan is not None)
            journal.listeners += roster.listeners(journal.record)
            session = Session(roster, journal, self.store.blobs, earlier)
            if plan:
                create_plan(session, session.record.root, plan, None)
            return await self.drive(session, options)

    def queued(self, order: Order) -> Run:
        """The run that the order will become."""
        record = RunRecord.of(opening_events(order))
        record.status = "queued"
        return self._view(record)

    async def cancel_order(self, order: Order) -> Run:
        """Cancel its run, whether or not that has started."""
        with suppress(RunBusy):
            async with self.store.claim(order.id):
                if not await self.store.load(order.id):
                    earlier = await thread_of(self.store, order.thread, order.owner)
                    journal = self._open(order, earlier)
                    journal.add(events.RunEnded(status="cancelled", reason=stored_runs.CANCELLED))
                    await journal.commit()
        return await self.cancel(order.id)

    async def agents(self) -> Sequence[Agent]:
        return self.roster.settings.agents

    def _open(self, order: Order, earlier: Sequence[RunSummary], planned: bool = False) -> Journal:
        first, *rest = opening_events(
            order,
            files=attach(order.files, earlier[-1].files if earlier else []),
            planned=planned,
            team=self.source,
            model=self.model,
        )
        journal = self.journal(RunRecord(first))
        for event in rest:
            journal.add(event)
        return journal

    async def resume(self, id: str, answers: Any, options: Options) -> Run:
        async with self.store.claim(checked_id(id, "run")):
            return await self._resume(await load_record(self.store, id), answers, options)

    async def cancel(self, id: str) -> Run:
        if live := self.live.get(id):
            live.cancel()
        return self._view(await stored_runs.cancel(self.store, id))

    async def get(self, id: str) -> Run:
        return self._view(await load_record(self.store, id))

    async def _rejoin(self, record: RunRecord, order: Order, options: Options) -> Run:
        """The same id again starts no second run. It finishes one that a crash left open."""
        if record.started.request != order.request:
            raise InputError(f"Run {record.id} exists, with another request. Pick another id.")
        return (
            await self._resume(record, None, options)
            if record.status == "running"
            else self._view(record)
        )

    async def _resume(self, record: RunRecord, answers: Any, options: Options) -> Run:
        limits = checked_limits(self.roster, options.limits)
        if record.status == "done":
            if answers:
                raise InputError(f"Run {record.id} is done, and has no open question.")
            return self._view(record)
        resumed = events.RunResumed(limits=limits, team=self.source, model=self.model)
        roster = await self.roster_for(record)
        # Tried on a copy first, so that a wrong answer or a changed team leaves the run as it was.
        trial = await load_record(self.store, record.id)
        trial.apply(resumed)
        Staff(roster, trial)
        given = [] if answers is None else read_answers(trial.open_questions(), answers)
        await self.prepare()
        earlier = await runs_before(self.store, record)
        journal = self.journal(record)
        journal.listeners += roster.listeners(record)
        rejoins = self.outlives_its_process and record.status == "running" and not (limits or given)
        async with journal.exclusive():
            if not rejoins:
                journal.add(resumed)
            session = Session(roster, journal, self.store.blobs, earlier)
            for answer in given:
                session.add(record.tasks[record.questions[answer.question].question.task], answer)
        if not record.started.planned:
            for added in record.root.unreported:
                self.take_on(session, added)
        return await self.drive(session, options)

    async def roster_for(self, record: RunRecord | None) -> Roster:
        """Who can work on this run, or on a new one."""
        return self.roster

    def journal(self, record: RunRecord) -> Journal:
        return Journal(self.store, record, self.roster.redactor())

    def take_on(self, session: Session, task: TaskRecord) -> None:
        """Start a task that was added to a run at work."""
        start_side_work(session, task, agent_graph)

    async def work(self, session: Session) -> None:
        """Advance the run until nothing is due."""
        record = session.record
        config: RunnableConfig = {
            "run_name": "retinue",
            "metadata": {"retinue_run": record.id, "thread_id": record.started.thread},
        }
        request = {"messages": [HumanMessage(record.started.request)]}
        await self.graph.ainvoke(request, Host(session).config(config))

    async def prepare(self) -> None:
        """Do the slow set-up. A missing key or extra is found here, before the run starts."""
        for connection in self.roster.connections:
            await connection.client()
        if "graph" not in vars(self):  # compiling a large team would hold up the loop
            await in_thread(lambda: self.graph)
        await prepare_spans(self.roster.settings.tracing)

    async def drive(self, session: Session, options: Options) -> Run:
        record = session.record
        if options.on_event:
            session.journal.listeners.append(options.on_event)
            session.streams_tokens = options.tokens

        async def work() -> None:
            # Called from a tool or a node, the run is still its own and no subgraph of theirs.
            var_child_runnable_config.set(None)
            async with Host(session), shown_live(lambda: self._view(record)):
                self.live[record.id] = live
                with langsmith_settings(self.roster.settings.tracing):
                    await self.work(session)

        live = LiveRun(session, asyncio.create_task(work()))
        asked = asyncio.create_task(self.store.cancellation(record.id))
        asked.add_done_callback(lambda _: None if asked.cancelled() else live.cancel())
        try:
            await live.work
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if not live.cancelled or (caller and caller.cancelling()):
                raise
        finally:
            asked.cancel()
            self.live.pop(record.id, None)
        if self.roster.settings.routing.learn:
            await in_thread(learn_from, record, session.roster.router, bool(session.history))
        return self._view(record)

    def _view(self, record: RunRecord) -> Run:
        return as_run(record, self.roster.settings.context)
