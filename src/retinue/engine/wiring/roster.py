"""A team's wiring, checked once when the team is built."""

import hashlib
import os
import sys
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakSet

from langgraph.store.base import BaseStore

from retinue.core.agent import Agent
from retinue.core.balance import least_loaded
from retinue.core.credentials import looks_like_a_key, secrets_in_environment, secrets_in_settings
from retinue.core.errors import ConfigError, choices, missing_extra
from retinue.core.names import SUPERVISOR, name_key, new_id
from retinue.core.record import RunRecord
from retinue.core.references import load_reference, reference_to
from retinue.core.result_types import ResultType, as_result_type, load_result_type
from retinue.core.secrets import Redactor
from retinue.core.settings import TeamSettings
from retinue.core.text import as_json
from retinue.engine.wiring.approvals import approval_rules
from retinue.engine.wiring.hooks import check_middleware, hooks_of, tools_of
from retinue.engine.wiring.member import Member, Reach, Workload, check_external
from retinue.engine.wiring.shared_keys import SharedKeys
from retinue.engine.wiring.subscriptions import Subscriptions
from retinue.engine.wiring.toolbox import MEMORY_ACTIONS, Toolbox
from retinue.memory.memory import Memory
from retinue.models.connection import Connections
from retinue.routing.router import Router
from retinue.storage.items import ItemStore, StoreForTools, has_sqlite_store
from retinue.storage.journal import Listener
from retinue.storage.store import Store
from retinue.tracing.logs import log_event
from retinue.tracing.opentelemetry import spans_hold_content, wants_opentelemetry
from retinue.tracing.spans import Spans


@dataclass
class Shared:
    """What a team keeps when it gains an agent and its roster is built anew."""

    home: Path | None = None
    store: Store | None = None
    """The team's store, unless that is only its memory."""
    former_files: Sequence[Path] = ()
    """See `Store.former_files`."""
    items: ItemStore | None = None
    """See `Store.shared_items`."""
    connections: Connections = field(default_factory=Connections)
    workloads: dict[str, Workload] = field(default_factory=dict)
    toolbox: Toolbox = field(default_factory=Toolbox)
    memories: dict[BaseStore | None, Memory] = field(default_factory=dict)
    knowledge: dict[str, Path] = field(default_factory=dict)
    """The folders of the agents that have their own, by agent."""
    subscriptions: Subscriptions = field(default_factory=Subscriptions)
    result_types: dict[str, ResultType] = field(default_factory=dict)
    """The result types that runs and subtasks were asked for, by their references."""
    checks: dict[str, Callable[..., Any]] = field(default_factory=dict)
    """The functions of checklists that cannot be imported, by their references."""
    tools_store: BaseStore | None = None
    secrets: set[str] = field(default_factory=set)
    """The secrets that were given in Python, such as a server's tokens."""
    teams_met: WeakSet["Roster"] = field(default_factory=WeakSet)
    """The teams that have worked inside its runs. A node may call one that no graph shows."""


class Roster:
    def __init__(self, settings: TeamSettings, shared: Shared) -> None:
        self.settings, self.shared = settings, shared
        self.stand_ins: dict[str, Any] = {}
        """The functions that a replay runs in place of whatever reaches outside the run."""
        self.served_here: Container[str | None] = ()
        """The agents that this process serves, if it is a worker."""
        self.topics_elsewhere: Sequence[str] = ()
        """The topics that the run's own process subscribes to, if this one is a worker."""
        self.pools: dict[str, list[str]] = {}
        self.everyone: dict[str, str] = {}
        self.by_key: dict[str, str] = {}
        for place, agent in enumerate(settings.agents):
            with _about(agent.name, "agents", place, "name"):
                self._enrol(agent)
        with _about("middleware", "middleware"):
            check_middleware(settings.middleware)
        with _about("model", "model"):
            shared.connections.pool(settings.model)
        self.members = {
            agent.name: self._wire(agent.name, agent, "agents", place)
            for place, agent in enumerate(settings.agents)
        }
        self.members[SUPERVISOR] = self._wire(SUPERVISOR, self._supervisor(), "supervisor")
        self._graphs = [agent.graph for agent in settings.agents if agent.graph is not None]
        services = [*settings.mcp.values(), *(agent.a2a for agent in settings.agents if agent.a2a)]
        self._service_settings = [pair for service in services for pair in service.named_texts()]
        at_work = (member for member in self.members.values() if not member.is_external)
        self.connections = list({model: None for member in at_work for model in member.models})
        with _about("fallback", "fallback"):
            clarifies = name_key(settings.fallback) == "clarify"
            self.fallback = None if clarifies else self._declared(settings.fallback)
        with _about("knowledge", "knowledge"):
            _check_folder(settings.knowledge)
        self.readers, self.writers = {}, {}
        with _about("state", "state"):
            self.shared_keys = SharedKeys(settings.state, settings.context)
        for key, grants in self.shared_keys.items():
            with _about(f"context key {key}", "context", key):
                self.writers[key] = self._granted(grants.write)
                self.readers[key] = self._granted(grants.read) | self.writers[key]
        self.addressable = self.collapsed(self.everyone)
        """Whom requests are routed to. A pool stands for its members."""
        routable = [self._routable(name) for name in self.addressable]
        self.router = Router(routable, settings.routing, shared.home, shared.items)

    @cached_property
    def supervisor_key(self) -> str:
        """A key that is equal for supervisors whose created agents get the same grants."""
        own = self.members[SUPERVISOR]
        grants = [sorted(own.tools), sorted(own.actions), sorted(own.approvals)]
        return f"{SUPERVISOR}:{hashlib.sha256(as_json(grants).encode()).hexdigest()[:8]}"

    def with_nested_teams(self) -> list["Roster"]:
        """List this team, and the teams that work as its specialists at any depth."""
        teams = [self]
        for team in teams:
            teams += {*team._nested_teams(), *team.shared.teams_met} - {*teams}
        return teams

    @staticmethod
    def is_a_team(agent: Agent) -> bool:
        """Whether the agent's `graph` is a team itself, rather than a graph that may have one."""
        return roster_of(getattr(agent.graph, "graph", agent.graph)) is not None

    def _nested_teams(self) -> list["Roster"]:
        return [team for given in self._graphs for team in _teams_in(given)]

    def memory(self, hosts_store: BaseStore | None = None) -> Memory:
        memories = self.shared.memories
        if hosts_store not in memories:
            memories[hosts_store] = Memory(
                self.settings,
                self.shared.home,
                hosts_store,
                self.shared.knowledge,
                self.shared.items,
            )
        return memories[hosts_store]

    def store_for_tools(self, hosts_store: BaseStore | None = None) -> BaseStore:
        self.shared.tools_store = self.shared.tools_store or StoreForTools(self.shared.home)
        return self.settings.memory or hosts_store or self.shared.tools_store

    def remember_type(self, kind: ResultType) -> str:
        """Keep a result type, and return the reference under which `result_type` finds it."""
        self.shared.result_types[kind.reference] = kind
        return kind.reference

    def result_type(self, reference: str) -> ResultType:
        """Find what a reference names, in this process or by import, or raise `ConfigError`."""
        if reference not in self.shared.result_types:
            self.shared.result_types[reference] = load_result_type(reference)
        return self.shared.result_types[reference]

    def remember_check(self, check: Callable[..., Any]) -> str:
        """Keep a checklist's function, and return the reference under which `check` finds it."""
        module = sys.modules.get(getattr(check, "__module__", ""))
        if getattr(module, getattr(check, "__qualname__", ""), None) is check:
            reference = reference_to(check)
        else:  # two closures may have one name
            known = (name for name, other in self.shared.checks.items() if other is check)
            reference = next(known, f"<local>:{new_id()}")
        self.shared.checks[reference] = check
        return reference

    def check(self, reference: str) -> Callable[..., Any]:
        """Find what a reference names, in this process or by import, or raise `ConfigError`."""
        if reference not in self.shared.checks and reference.startswith("<local>"):
            raise ConfigError("its function lives in another process. Put it at a module's top")
        check: Callable[..., Any] = self.shared.checks.get(reference) or load_reference(reference)
        return check

    def redactor(self) -> Redactor:
        """Make a redactor for the secrets that this process knows now."""
        environment = dict(os.environ)
        keys = (key for connection in self.connections for key in connection.api_keys())
        return Redactor(
            [
                *(environment.get(name, "").strip() for name in self.settings.secrets),
                *filter(looks_like_a_key, keys),
                *secrets_in_settings(self._service_settings, environment),
                *secrets_in_environment(environment),
                *self.shared.secrets,
                *(secret for team in self._nested_teams() for secret in team.redactor().secrets),
            ]
        )

    def listeners(self, record: RunRecord) -> list[Listener]:
        """List the listeners that hear every run."""
        tracing = self.settings.tracing
        spans = [Spans(record, spans_hold_content(tracing))] if wants_opentelemetry(tracing) else []
        return [self.shared.subscriptions.deliver, log_event, *spans]

    def pick(self, task: str, members: Sequence[str]) -> str:
        """Which of these members of a pool takes the task."""
        at_hand = [name for name in members if name in self.served_here] or members
        return least_loaded([self.members[name].workload for name in at_hand]).name

    def subscribed_topics(self) -> list[str]:
        """List the topics that Python callbacks subscribe to."""
        return sorted({*self.shared.subscriptions.topics(), *self.topics_elsewhere})

    def collapsed(self, reach: Reach) -> Reach:
        pooled = {name for pool in self.pools if pool in reach for name in self.pools[pool]}
        return {name: reach[name] for name in reach if name not in pooled} if pooled else reach

    def _enrol(self, agent: Agent) -> None:
        new_pool = [agent.pool] if agent.pool and agent.pool not in self.pools else []
        for name in [agent.name, *new_pool]:
            if other := self.by_key.get(name_key(name)):
                raise ConfigError(f"{name!r} clashes with {other!r}. Give each its own name")
            self.by_key[name_key(name)] = name
            self.everyone[name] = agent.description
        if agent.pool:
            self.pools.setdefault(agent.pool, []).append(agent.name)

    def _supervisor(self) -> Agent:
        own = self.settings.supervisor
        return Agent(
            "the supervisor",
            "Routes requests and plans work",
            instructions=own.instructions,
            model=own.model,
            tools=own.tools,
            approve=own.approve,
            remembers=own.remembers,
            delegates_to=["all"],
        )

    def _wire(self, name: str, agent: Agent, *at: str | int) -> Member:
        with _about(name, *at, "middleware"):
            check_middleware(agent.middleware)
        # The supervisor only routes, and an external agent has its own tools.
        works = name != SUPERVISOR and agent.graph is None and not agent.a2a
        brought = tools_of([*self.settings.middleware, *agent.middleware]) if works else []
        with _about(name, *at, "knowledge"):
            _check_folder(agent.knowledge)
        if agent.knowledge and works:
            self.shared.knowledge[name] = agent.knowledge
            brought = [*brought, "search_knowledge"]
        with _about(name, *at, "tools"):
            agent_tools = self.shared.toolbox.tools_for([*agent.tools, *brought], self.settings)
            if "search_knowledge" in agent_tools.actions and not (
                agent.knowledge or self.settings.knowledge
            ):
                raise ConfigError(
                    "search_knowledge needs a folder, named under its or the team's knowledge"
                )
            on_disk = self.shared.home and not self.settings.memory
            if on_disk and {*agent_tools.actions} & {*MEMORY_ACTIONS} and not has_sqlite_store():
                raise missing_extra("Keeping memory on disk", "memory")
        with _about(name, *at, "skills"):
            skills = agent_tools.add_skills(agent.skills) if agent.skills else ""
        with _about(name, *at, "result_type"):
            result_type = None if agent.result_type is None else as_result_type(agent.result_type)
        with _about(name, *at, "model"):
            models = self.shared.connections.pool(
                self.settings.model if agent.model is None else agent.model
            )
            if agent_tools.provider_tools and any(model.embedded for model in models):
                raise ConfigError("the embedded model has no provider's tools. Name another model")
            if (agent.tools or agent.knowledge or agent_tools.tools) and (
                unable := [m.name for m in models if not m.calls_tools]
            ):
                raise ConfigError(f"{unable[0]} has no bind_tools, so it cannot use tools")
        with _about(name, *at, "delegates_to"):
            delegates_to = self._reach(agent.delegates_to)
        with _about(name, *at, "hands_off_to"):
            hands_off_to = self._reach([n for n in agent.hands_off_to if name_key(n) != SUPERVISOR])
        with _about(name, *at, "approve"):
            approvals = approval_rules(agent.approve, agent_tools)
        with _about(name, *at, "repeatable"):
            for tool in agent.repeatable:
                agent_tools.parameters_of(tool)
        with _about(name, *at, "a2a" if agent.a2a else "graph"):
            check_external(agent)
        return Member(
            name=name,
            agent=agent,
            tools=agent_tools.tools,
            toolset=agent_tools.toolset(approvals),
            actions=agent_tools.actions,
            approvals=approvals,
            delegates_to=delegates_to,
            hands_off_to=hands_off_to,
            models=models,
            workload=self.shared.workloads.setdefault(name, Workload(agent)),
            hooks=hooks_of(agent, self.settings),
            provider_tools=agent_tools.provider_tools,
            skills=skills,
            result_type=result_type,
        )

    def _declared(self, name: str) -> str:
        if found := self.by_key.get(name_key(name)):
            return found
        raise ConfigError(f"no agent is named {name!r}. {choices(name, self.everyone)}")

    def _reach(self, names: Sequence[str]) -> Reach:
        if any(name_key(name) == "all" for name in names):
            return self.everyone
        declared = map(self._declared, names)
        return {n: self.everyone[n] for name in declared for n in [name, *self.pools.get(name, ())]}

    def _granted(self, names: Sequence[str]) -> set[str]:
        others = [name for name in names if name_key(name) != SUPERVISOR]
        reach = self._reach(others)
        supervisor = reach is self.everyone or len(others) < len(names)
        return {*reach, SUPERVISOR} if supervisor else set(reach)

    def _routable(self, name: str) -> Agent:
        if name not in self.pools:
            return self.members[name].agent
        agents = [self.members[member].agent for member in self.pools[name]]
        merged: dict[str, Any] = {
            key: list(dict.fromkeys(item for agent in agents for item in getattr(agent, key)))
            for key in ("keywords", "patterns", "examples")
        }
        return replace(agents[0], name=name, **merged)


def _check_folder(folder: Path | None) -> None:
    if folder and not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder")


def roster_of(graph: Any) -> Roster | None:
    """The team whose graph this is, if it is a team's."""
    return getattr(getattr(graph, "builder", None), "roster", None)


def _teams_in(given: Any) -> list[Roster]:
    """The team that an agent's `graph` is, or the teams among that graph's subgraphs."""
    graph = getattr(given, "graph", given)
    if team := roster_of(graph):
        return [team]
    below = graph.get_subgraphs(recurse=True) if hasattr(graph, "get_subgraphs") else ()
    return [team for _, subgraph in below if (team := roster_of(subgraph))]


@contextmanager
def _about(subject: str, *at: str | int) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        where = f"{subject}: {at[-1]}" if len(at) > 1 and at[0] != "context" else subject
        raise ConfigError(f"{where}: {error}", at=at) from error.__cause__
