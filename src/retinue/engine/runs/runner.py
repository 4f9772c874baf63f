"""Runs in Retinue's own store: starting, resuming and cancelling them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

from retinue.core import events
from retinue.core.agent import Agent
from retinue.core.errors import Conflict, InputError
from retinue.core.files import File
from retinue.core.names import new_id
from retinue.core.order import Order
from retinue.core.outcome import CANCELLED
from retinue.core.plan import Plan
from retinue.core.record import RunRecord
from retinue.core.run import Run, RunSummary
from retinue.core.situation import Exchange
from retinue.core.threads import in_thread
from retinue.core.views import as_run
from retinue.engine.host.forks import add_calls_of
from retinue.engine.inputs import (
    check_result_type,
    check_workers_can_import,
    checked_context,
    checked_id,
    checked_limits,
    checked_plan,
    checked_request,
    checked_result_type,
    checked_user,
)
from retinue.engine.request_guards import RequestGuards
from retinue.engine.runs.engine_protocol import Engine
from retinue.engine.runs.learning import learn_from
from retinue.engine.runs.live import LiveRun
from retinue.engine.runs.opening import difference, run_started
from retinue.engine.runtime.agents import RunAgents
from retinue.engine.runtime.dependencies import caller_of, check_given_again, run_caller
from retinue.engine.runtime.plans import create_plan
from retinue.engine.runtime.session import Session
from retinue.engine.runtime.starting import begin, first_steps
from retinue.engine.steps.external import cancel_remote_tasks
from retinue.engine.user_answers import check_edits, read_answers
from retinue.engine.wiring.roster import Roster
from retinue.storage import stored_runs
from retinue.storage.attachments import changes_since, identify, keep, starting_files
from retinue.storage.journal import Journal, Listener
from retinue.storage.store import RunBusy, Store
from retinue.storage.stored_runs import (
    before,
    find_record,
    load_record,
    other_forks,
    own_history,
    shared_values,
    thread_of,
)
from retinue.tracing.opentelemetry import prepare_spans


@dataclass(frozen=True)
class Options:
    """What starting and resuming have in common."""

    limits: Mapping[str, Any] | None = None
    on_event: Listener | None = None
    tokens: bool = False
    by: str | None = None
    """Who gives the answers."""
    deps: Any = field(default=None, repr=False)
    result_type: Any = None
    concurrency: int | None = None
    """The number of rows to work on at once, when a map is resumed."""
    files: Sequence[File] = ()
    """The files that came with the answers, if those were the thread's next request."""
    context: Mapping[str, Any] = field(default_factory=dict)
    """The shared keys that came with the answers, if those were the thread's next request."""


@dataclass
class Runner:
    engine: Engine
    source: str | None = None
    """The file or reference by which the command line can find this team again."""
    model: str | None = None
    """The model that the command line must give the team again, if the team names none."""
    login: str | None = None
    """The account whose runs these are, on the command line."""
    live: dict[str, LiveRun] = field(default_factory=dict)

    @property
    def roster(self) -> Roster:
        return self.engine.roster

    @property
    def store(self) -> Store:
        return self.engine.store

    async def prepare(self) -> None:
        await self.engine.prepare()
        await prepare_spans(self.roster.settings.tracing)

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
        result_type: Any = None,
        deps: Any = None,
        history: Sequence[Exchange] | None = None,
        instructions: str = "",
    ) -> Order:
        """Check all that a caller gave. What comes back holds no secret, and has met the guards."""
        redactor = self.roster.redactor()
        id = checked_id(id, "run") if id is not None else new_id()
        order = Order(
            id=id,
            request=redactor.text(checked_request(request)),
            thread=checked_id(thread, "thread") if thread is not None else id,
            user=checked_user(user),
            owner=owner,
            login=self.login,
            limits=checked_limits(self.roster, limits),
            result_type=checked_result_type(self.roster, result_type),
            history=None if history is None else redactor.scrub([*history]),
            instructions=redactor.text(instructions) or None,
        )
        keys, known = self.roster.shared_keys, {}
        if keys and order.thread != id:
            known = await shared_values(self.store, await self._earlier(order), keys)
            order = order.model_copy(update={"given_keys": [*(context or ())]})
        values = checked_context(keys, context or {}, redactor, known)
        order = order.model_copy(update={"context": values})
        if self.roster.settings.guards.request:
            who = run_caller(id, order.user, order.thread, order.context)
            guards = RequestGuards(self.roster.settings, redactor, who, deps)
            said = await guards.text(order.request)
            passed: dict[str, Any] = (
                {"request": said}
                if isinstance(said, str)
                else {"request": self.roster.settings.wording.withheld, "stop": said}
            )
            if order.history:
                passed["history"] = await guards.history(order.history)
            order = order.model_copy(update=passed)
        if not files or order.stop:
            return order
        # A run that exists has its files, and a refused one must leave none in the store.
        if await self.store.load(id):
            return order.model_copy(update={"files": await in_thread(identify, files)})
        await self.store.check_thread(order.identity, order.thread)
        return order.model_copy(update={"files": await in_thread(keep, files, self.store.blobs)})

    async def start(
        self,
        order: Order,
        options: Options,
        plan: Plan | None = None,
        thread: Sequence[RunSummary] | None = None,
    ) -> Run:
        """Start the order's run. `thread` is its thread's runs, if those were just read."""
        await self.prepare()
        roster = await self.engine.roster_for(None)
        plan = plan and checked_plan(roster, plan, order.limits, is_typed=bool(order.result_type))
        self._check_deps_can_reach(options)
        if self.engine.works_elsewhere:
            check_workers_can_import(roster, order.result_type, plan)
        async with self.store.claim(order.id):
            if stored := await find_record(self.store, order.id):
                return await self._rejoin(stored, order, plan, options)
            earlier = await self._earlier(order) if thread is None else before(thread, order.id)
            if not earlier and order.thread != order.id:
                await self.store.check_thread(order.identity, order.thread)
            journal = await self._open(order, earlier, plan is not None, options.deps is not None)
            session = Session(roster, journal, self.store.blobs, earlier, deps=options.deps)
            if plan and not order.stop:
                create_plan(session.step(session.record.root), plan, None)
            return await self._drive(session, options)

    def queued(self, order: Order) -> Run:
        """The run that the order will become."""
        record = RunRecord.of([run_started(order), *first_steps(order.request, order.context)])
        record.status = "queued"
        return self.view(record)

    async def cancel_order(self, order: Order, seen: int | None = None) -> Run:
        """Cancel the order's run, whether or not that has started."""
        with suppress(RunBusy):
            async with self.store.claim(order.id):
                if not await self.store.load(order.id):
                    journal = await self._open(order, await self._earlier(order))
                    journal.add(events.RunEnded(status="cancelled", reason=CANCELLED))
                    await journal.commit()
        return await self.cancel(order.id, seen)

    async def agents(self) -> Sequence[Agent]:
        return (await self.engine.roster_for(None)).settings.agents

    async def resume(self, id: str, answers: Any, options: Options) -> Run:
        async with self.store.claim(checked_id(id, "run")):
            return await self.resume_claimed(await load_record(self.store, id), answers, options)

    async def rejoin(self, id: str, options: Options) -> Run:
        """Return the run once it rests. If a crash left it open, finish it first."""
        if (record := await load_record(self.store, id)).status == "running":
            async with self.store.claim(id):  # a cancel may have come first
                if (record := await load_record(self.store, id)).status == "running":
                    return await self.resume_claimed(record, None, options)
        return self.view(record)

    async def carry_on_if_unblocked(self, record: RunRecord) -> Run:
        """Resume a paused run whose last open question has gone with a cancelled task."""
        if record.is_unblocked:
            with suppress(RunBusy):  # someone else has resumed it
                return await self.resume(record.id, None, Options())
        return self.view(record)

    async def cancel(self, id: str, seen: int | None = None) -> Run:
        """Cancel a run. `seen` is how long its journal was when the caller decided to cancel."""
        if seen is None and (live := self.live.get(id)):
            seen = live.session.record.length
            live.cancel()
        record = await stored_runs.cancel(self.store, id, seen)
        await cancel_remote_tasks(self.roster.members, record)
        if record.status == "cancelled":
            await self.engine.call_off(record)
        return self.view(record)

    async def get(self, id: str) -> Run:
        return self.view(await load_record(self.store, id))

    async def checked_answers(
        self, record: RunRecord, answers: Any, options: Options, roster: Roster | None = None
    ) -> list[events.QuestionAnswered]:
        given = read_answers(record.open_questions(), answers, options.by, record.wording)
        agents = RunAgents(roster or self.roster, record)
        for answer in given:
            check_edits(agents, record.questions[answer.question].question, answer)
        return await self.guarded(record, given, options.deps)

    async def guarded(
        self, record: RunRecord, answers: Sequence[events.QuestionAnswered], deps: Any = None
    ) -> list[events.QuestionAnswered]:
        """The answers as the team's request guards leave them."""
        roster = self.roster
        who = caller_of(record, roster.shared_keys)
        return await RequestGuards(roster.settings, roster.redactor(), who, deps).answers(answers)

    def _check_deps_can_reach(self, options: Options) -> None:
        if options.deps is not None and self.engine.works_elsewhere:
            raise InputError(
                "deps= is never stored or sent, so no worker could have it. "
                "Let each process make its own, with Team(deps=f)."
            )

    async def _earlier(self, order: Order) -> list[RunSummary]:
        return before(await thread_of(self.store, order.identity, order.thread), order.id)

    async def _open(
        self,
        order: Order,
        earlier: Sequence[RunSummary],
        planned: bool = False,
        has_deps: bool = False,
    ) -> Journal:
        started = run_started(
            order,
            files=starting_files(order.files, earlier),
            attached=[file.path for file in order.files],
            wording=self.roster.settings.wording.changed() or None,
            planned=planned or bool(order.map),
            has_deps=has_deps or None,
            team=self.source,
            model=self.model,
        )
        history = await own_history(self.store, earlier) if order.history is None else order.history
        if history or (earlier and history is not None):
            started.history, started.has_own_history = history, True
        values = dict(order.context)
        if order.given_keys is not None:  # it may have waited while other runs wrote them
            now = await shared_values(self.store, earlier, self.roster.shared_keys)
            values |= {key: value for key, value in now.items() if key not in order.given_keys}
        return begin(self.engine.journal(RunRecord(started)), values)

    async def _rejoin(
        self, record: RunRecord, order: Order, plan: Plan | None, options: Options
    ) -> Run:
        """Take an order whose run exists. That finishes a map, or what a crash left open."""
        if record.started.identity != order.identity:
            raise Conflict(f"The id {record.id} belongs to another user's run. Pick another id.")
        if other := difference(record, order, plan, self.roster.redactor()):
            raise InputError(
                f"Run {record.id} exists, with {other}. Pick another id, or resume that run."
            )
        if order.map and record.status not in ("done", "needs_input"):
            return await self.resume_claimed(
                record, None, replace(options, concurrency=order.map.concurrency)
            )
        return (
            await self.resume_claimed(record, None, options)
            if record.status == "running"
            else self.view(record)
        )

    async def resume_claimed(self, record: RunRecord, answers: Any, options: Options) -> Run:
        """Resume a run that the caller has claimed, from a `record` read under that claim."""
        limits = checked_limits(self.roster, options.limits)
        if record.status == "done":
            if answers:
                raise InputError(f"Run {record.id} is done, and has no open question.")
            return self.view(record)
        self._check_deps_can_reach(options)
        check_given_again(record, options.deps, self.roster.settings.deps)
        check_result_type(self.roster, record.started, options.result_type)
        resumed = events.RunResumed(limits=limits, team=self.source, model=self.model)
        resumed.has_deps = options.deps is not None or None
        roster = await self.engine.roster_for(record)
        trial, resumed.concurrency = record, options.concurrency
        if answers is not None and record.status not in ("running", "needs_input"):
            # Its questions open again only with the resume, which a wrong answer must not cause.
            trial = await load_record(self.store, record.id)
            trial.apply(resumed)
        if not self.engine.works_elsewhere:
            RunAgents(roster, trial).check_complete()
        given = (
            [] if answers is None else await self.checked_answers(trial, answers, options, roster)
        )
        await self.prepare()
        thread = await thread_of(self.store, record.started.identity, record.started.thread)
        earlier = before(thread, record.id)
        resumed.files, resumed.deleted = changes_since(record, thread, options.files)
        journal = self.engine.journal(record)
        forks = await other_forks(self.store, thread, record.id)
        own = await self.store.load(record.id) if forks else []
        has_news = limits or given or resumed.files or resumed.deleted
        rejoins = self.engine.works_elsewhere and record.status == "running" and not has_news
        async with journal.exclusive():
            if not rejoins:
                journal.add(resumed)
                add_calls_of(forks, journal, own, roster.members)
            session = Session(roster, journal, self.store.blobs, earlier, deps=options.deps)
            for answer in given:
                session.add_answer(answer)
            for key, value in options.context.items():
                if value != roster.shared_keys.value_in(record, key):
                    journal.add(events.ContextWritten(key=key, value=value, replaces=True))
        if not record.started.planned:
            for added in record.root.unreported:
                self.engine.take_on(session, added)
        return await self._drive(session, options)

    async def _drive(self, session: Session, options: Options) -> Run:
        record, journal = session.record, session.journal
        journal.listeners += [
            *session.view.roster.listeners(record),
            *filter(None, [options.on_event]),
        ]
        session.journal.streams_tokens = options.tokens and options.on_event is not None
        live = self.live[record.id] = LiveRun(self.engine, session, options.deps)
        try:
            await live.wait()
        finally:
            del self.live[record.id]
        await journal.all_heard()
        if self.roster.settings.routing.learn and not (
            record.started.trial or session.view.history
        ):
            await in_thread(learn_from, record, session.view.roster.router)
        return self.view(record)

    def view(self, record: RunRecord) -> Run:
        return as_run(record, self.roster.shared_keys)
