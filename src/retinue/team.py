"""The team: agents, a supervisor and their limits."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.base import BaseStore

from retinue.cluster.on_workers import OnWorkers
from retinue.core.agent import Agent
from retinue.core.cards import team_card
from retinue.core.credentials import secrets_in
from retinue.core.decision import Decision
from retinue.core.errors import ConfigError, InputError, choices
from retinue.core.events import AnyEvent
from retinue.core.internals import as_subclass
from retinue.core.limits import Orchestration
from retinue.core.run import Run
from retinue.core.settings import TeamSettings
from retinue.core.threads import in_thread, iterate, wait_for
from retinue.engine.host.graphs import HostedGraph
from retinue.engine.inputs import checked_id, checked_request, checked_user
from retinue.engine.runs.conversation import take_request, turn_on
from retinue.engine.runs.engine_protocol import Engine
from retinue.engine.runs.in_process import InProcess
from retinue.engine.runs.runner import Options, Runner
from retinue.engine.runs.steering import resume_or_answer
from retinue.engine.team_graph import build_team_graph
from retinue.engine.wiring.roster import Roster, Shared
from retinue.memory.memory import Memory
from retinue.models.providers import default_model
from retinue.routing.learning import Examples
from retinue.routing.router import Router
from retinue.storage.open import IN_MEMORY, open_store, store_location
from retinue.storage.store import Store
from retinue.team_options import FilePath, MapOptions, ResumeOptions, RunOptions, TeamKeys
from retinue.team_runs import TeamRuns

if TYPE_CHECKING:
    from retinue.cases.reading import Cases
    from retinue.cases.report import Report
    from retinue.cases.testing import Earlier
    from retinue.mapping.result import MapRun
    from retinue.mapping.running import MapAtWork
    from retinue.mapping.table import Rows


class Team(TeamRuns):
    """Specialists under a supervisor. Every key of the team file is an argument here."""

    def __init__(
        self,
        agents: Sequence[Agent | Mapping[str, Any]],
        *,
        model: Any = None,
        store: FilePath | None = None,
        supervisor: Mapping[str, Any] | None = None,
        fallback: str | None = None,
        orchestration: Mapping[str, Any] | None = None,
        limits: Mapping[str, Any] | None = None,
        **other_keys: Unpack[TeamKeys],
    ) -> None:
        """Build a team of `agents`, each an `Agent` or a dict of its keys.

        `model` serves every agent that names none. `store` is a SQLite path or a PostgreSQL URL.
        `supervisor` gives the supervisor its own instructions, model or tools, and `fallback` names
        who takes a request that suits nobody. `limits` bound each run, and `orchestration` says how
        its tasks are run; its keys, such as `max_agents`, may also be given directly. `other_keys`
        are the rest of the team file's. Bad wiring raises `ConfigError`.
        """
        keys: dict[str, Any] = {**other_keys}
        direct = {key: keys.pop(key) for key in Orchestration.__annotations__ if key in keys}
        if twice := direct.keys() & (orchestration or {}):
            raise ConfigError(f"{min(twice)} is given both directly and under orchestration")
        keys |= {
            "model": model,
            "store": store,
            "supervisor": supervisor,
            "fallback": fallback,
            "limits": limits,
        }
        keys |= {"agents": agents, "orchestration": {**(orchestration or {}), **direct}}
        self._assemble(TeamSettings(**keys), IN_MEMORY)

    def _assemble(
        self,
        settings: TeamSettings,
        default_store: FilePath,
        model: Any = None,
        source: str | None = None,
        shared: Shared | None = None,
    ) -> None:
        location = store_location(settings.store, default_store)
        opened = open_store(location)
        if model is None and settings.model is None:
            model = default_model()
        settings = settings if model is None else replace(settings, model=model)
        shared = replace(
            shared or Shared(),
            home=opened.home,
            former_files=opened.former_files,
            items=opened.shared_items,
            memories={},
            tools_store=None,
        )
        shared.store = opened if opened.home else None
        shared.secrets.update(secrets_in("store", str(location)))
        roster = Roster(settings, shared)
        named = model if isinstance(model, str) else None
        self._runner = Runner(_engine(roster, opened), source, named)
        self._graph: CompiledStateGraph[Any, Any, Any, Any] | None = None

    @classmethod
    def from_file(cls, path: FilePath, *, model: Any = None, store: FilePath | None = None) -> Self:
        """Build the team in the YAML or JSON file at `path`.

        `model` and `store` replace the file's own. A mistake raises `ConfigError` with its line.
        """
        return cls._from_file(path, model, store, IN_MEMORY)

    @classmethod
    def _from_file(
        cls, path: FilePath, model: Any, store: FilePath | None, default_store: FilePath
    ) -> Self:
        from retinue.teamfile import read_team_file

        with read_team_file(path, store) as settings:
            team, source = cls.__new__(cls), str(Path(path).expanduser().resolve())
            team._assemble(settings, default_store, model, source)
            return team

    def _rebuilt(
        self, source: str, model: Any, store: FilePath | None, default_store: FilePath
    ) -> Self:
        """The same team for the command line, whose runs record where it came from."""
        roster, team = self._runner.roster, type(self).__new__(type(self))
        settings = roster.settings if store is None else replace(roster.settings, store=store)
        team._assemble(settings, default_store, model or self._runner.model, source, roster.shared)
        return team

    @property
    def agents(self) -> Sequence[Agent]:
        """The team's specialists, in the order in which they were given."""
        return self._runner.roster.settings.agents

    def add(self, agent: Agent) -> None:
        """Add `agent` to the team, for the runs that start or resume from now on."""
        runner, roster = self._runner, self._runner.roster
        settings = replace(roster.settings, agents=[*self.agents, agent])
        engine = _engine(Roster(settings, roster.shared), runner.store)
        self._runner, self._graph = replace(runner, engine=engine), None

    @property
    def graph(self) -> CompiledStateGraph[Any, Any, Any, Any]:
        """The team as a LangGraph graph, with no checkpointer or store.

        It takes and returns `messages` and the fields of the team's `state`.
        """
        if self._graph is None:
            self._graph = as_subclass(build_team_graph(self._runner.roster), HostedGraph)
        return self._graph

    def compile(
        self,
        *,
        checkpointer: BaseCheckpointSaver[Any] | None = None,
        store: BaseStore | None = None,
    ) -> CompiledStateGraph[Any, Any, Any, Any]:
        """Return the team's graph with a LangGraph `checkpointer` and `store`.

        Questions and time travel need the checkpointer. Long-term memory goes into the store.
        """
        return self.graph.copy({"checkpointer": checkpointer, "store": store})

    def run(self, request: str, **options: Unpack[RunOptions]) -> Run:
        """Work on `request` until its run ends or needs an answer, and return that run.

        If its thread's last run has asked something, `request` answers that, and that run goes on.
        `options` are those of `RunOptions`, such as `thread`, `user`, `files` and `context`. A bad
        one raises `InputError`; what goes wrong inside the run is its `status` and `reason`. It
        also works inside a running event loop.
        """
        return wait_for(self.arun(request, **options))

    async def arun(self, request: str, **options: Unpack[RunOptions]) -> Run:
        """The same as `run`, on the caller's event loop."""
        files = options.get("files") or ()
        how = self._options(options, RunOptions)
        thread, runner = options.get("thread"), self._runner
        checked_request(request)  # before any wait
        named = None if thread is None else checked_id(thread, "thread")
        async with turn_on(runner.store, named) as made_at:
            order = await runner.order(
                request,
                id=options.get("id"),
                thread=thread,
                user=options.get("user"),
                files=[files] if isinstance(files, str | PathLike) else files,
                context=options.get("context"),
                limits=options.get("limits"),
                result_type=how.result_type,
                deps=how.deps,
            )
            plan, may_approve = options.get("plan"), options.get("may_approve", True)
            return await take_request(
                runner, order, how, plan, may_approve=may_approve, made_at=made_at
            )

    def resume(self, run_id: str, answers: Any = None, **options: Unpack[ResumeOptions]) -> Run:
        """Carry on the run `run_id`, which asked, is partial, stopped, failed or was cut short.

        Nothing finished repeats. `answers` maps the ids of open questions to their answers; a bare
        answer will do when one is open. They take effect also while other tasks are at work.
        `options` are those of `ResumeOptions`.
        """
        if (live := self._runner.live.get(run_id)) and live.is_on_this_loop():
            raise InputError(f"Run {run_id} is at work on this event loop. Await aresume instead.")
        return wait_for(self.aresume(run_id, answers, **options))

    async def aresume(
        self, run_id: str, answers: Any = None, **options: Unpack[ResumeOptions]
    ) -> Run:
        """The same as `resume`, on the caller's event loop."""
        return await resume_or_answer(
            self._runner, run_id, answers, self._options(options, ResumeOptions)
        )

    def stream(self, request: str, **options: Unpack[RunOptions]) -> Iterator[AnyEvent]:
        """Work on `request`, and yield the run's events and tokens as they happen.

        `options` are those of `run`. Leaving early cancels the run.
        """
        return iterate(self.astream(request, **options))

    async def astream(
        self, request: str, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[AnyEvent, None]:
        """The same as `stream`, on the caller's event loop."""
        events: asyncio.Queue[AnyEvent | None] = asyncio.Queue()

        def hear(event: AnyEvent) -> object:
            events.put_nowait(event)
            return listener(event) if (listener := options.get("on_event")) else None

        streaming: RunOptions = {"tokens": True, **options, "on_event": hear}
        run = asyncio.create_task(self.arun(request, **streaming))
        run.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            await run
        finally:
            if run.cancel():
                with suppress(asyncio.CancelledError):
                    await run

    def map(
        self, rows: "Rows", *, agent: str, task: str, **options: Unpack[MapOptions]
    ) -> "MapRun":
        """Have `agent` do `task` for each of the `rows`, and return the run.

        `rows` are dicts, a data frame or a table's path. In `task`, `{column}` stands for a row's
        cell. `options` are those of `MapOptions`. The run's `to_frame()` has the results.
        """
        from retinue.mapping.result import LocalMap
        from retinue.mapping.running import MapAtWork

        local = LocalMap(rows, checked_request(task), options.get("first"), options.get("out"))
        at_work = MapAtWork(self._runner, local)
        try:
            return local.finished(wait_for(self._map(at_work, agent, task, options)))
        except KeyboardInterrupt:
            at_work.save_what_is_done()
            raise

    async def amap(
        self, rows: "Rows", *, agent: str, task: str, **options: Unpack[MapOptions]
    ) -> "MapRun":
        """The same as `map`, on the caller's event loop."""
        from retinue.mapping.result import LocalMap
        from retinue.mapping.running import MapAtWork

        first, out = options.get("first"), options.get("out")
        local = await in_thread(LocalMap, rows, checked_request(task), first, out)
        at_work = MapAtWork(self._runner, local)
        try:
            return await in_thread(local.finished, await self._map(at_work, agent, task, options))
        except asyncio.CancelledError:
            await in_thread(at_work.save_what_is_done)
            raise

    async def _map(self, at_work: "MapAtWork", agent: str, task: str, options: MapOptions) -> Run:
        how = self._options(options, MapOptions)
        given: dict[str, Any] = {key: options.get(key) for key in ("id", "user", "context")}
        order = await self._runner.order(
            task, limits=how.limits, result_type=how.result_type, deps=how.deps, **given
        )
        return await at_work.run(order, how, agent, task, options.get("concurrency"))

    def test(
        self,
        cases: "Cases",
        *,
        repeat: int = 1,
        against: "Earlier | None" = None,
        limits: Mapping[str, Any] | None = None,
    ) -> "Report":
        """Run cases side by side, and report which pass. The report is true if all do.

        `cases` is a JSON Lines, YAML or CSV file, a list of dicts, a LangSmith dataset's examples,
        or "langsmith:DATASET". Each is tried `repeat` times. `against` is an earlier report, or
        its file. `limits` bound the whole test. A mistake in a case raises `InputError` before
        any model is called.
        """
        return wait_for(self.atest(cases, repeat=repeat, against=against, limits=limits))

    async def atest(
        self,
        cases: "Cases",
        *,
        repeat: int = 1,
        against: "Earlier | None" = None,
        limits: Mapping[str, Any] | None = None,
    ) -> "Report":
        """The same as `test`, on the caller's event loop."""
        from retinue.cases.testing import run_test

        return await run_test(self._runner, cases, repeat, against, limits)

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Be the target of LangSmith's `evaluate`: run an example's inputs as a test case.

        Returns the run's JSON, with the `agent` that answered.
        """
        from retinue.cases.testing import answer_example

        if not isinstance(inputs, Mapping):
            raise TypeError("Calling a team is for LangSmith's evaluate. Use team.run(request).")
        return wait_for(answer_example(self._runner, inputs))

    def route(self, text: str) -> Decision:
        """Say where rules and examples would send `text`. No chat model is called."""
        return self._router.decide(checked_request(text))

    @property
    def examples(self) -> Examples:
        """What the router has learned: candidates to list, accept and drop."""
        return self._router.examples

    @property
    def memory(self) -> Memory:
        """What its agents have remembered, and its knowledge base: to list, delete and index."""
        return self._runner.roster.memory()

    @property
    def _router(self) -> Router:
        return self._runner.roster.router

    def _options(self, given: Mapping[str, Any], kind: type) -> Options:
        if unknown := [key for key in given if key not in kind.__annotations__]:
            raise TypeError(
                f"Unknown option {unknown[0]!r}. {choices(unknown[0], kind.__annotations__)}"
            )
        shared = {key: given[key] for key in given.keys() & ResumeOptions.__annotations__.keys()}
        return replace(Options(**shared), by=checked_user(given.get("by")))

    def _repr_html_(self) -> str:
        members = (self._runner.roster.members[agent.name] for agent in self.agents)
        return team_card([(m.name, m.agent.description, [*m.tools, *m.actions]) for m in members])

    def __repr__(self) -> str:
        return f"Team({', '.join(agent.name for agent in self.agents)})"


def _engine(roster: Roster, store: Store) -> Engine:
    return (OnWorkers if roster.settings.orchestration.on_workers() else InProcess)(roster, store)
