"""A team's wiring, checked once when the team is built."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from retinue.core.agent import Agent
from retinue.core.errors import ConfigError, choices
from retinue.core.names import SUPERVISOR, name_key
from retinue.core.references import load_reference
from retinue.core.secrets import Redactor, keys_in, looks_like_a_key
from retinue.core.settings import TeamSettings
from retinue.engine.member import (
    LISTED_ACTIONS,
    OTHER_ACTIONS,
    Member,
    Reach,
    Workload,
    approval_rules,
)
from retinue.engine.subscriptions import Subscriptions
from retinue.models.connection import Connections
from retinue.routing.router import Router
from retinue.toolkit.adapters import as_tool
from retinue.toolkit.catalog import BUILT_IN_TOOLS, built_in_tool
from retinue.toolkit.tool import Tool


@dataclass
class Shared:
    """What a team keeps when it gains an agent and its roster is built anew."""

    home: Path | None = None
    connections: Connections = field(default_factory=Connections)
    workloads: dict[str, Workload] = field(default_factory=dict)
    tools: dict[int, Tool] = field(default_factory=dict)
    subscriptions: Subscriptions = field(default_factory=Subscriptions)
    result_types: dict[str, type[BaseModel]] = field(default_factory=dict)


class Roster:
    def __init__(self, settings: TeamSettings, shared: Shared) -> None:
        self.settings, self.shared = settings, shared
        self._model = settings.model
        self.pools: dict[str, list[str]] = {}
        self.everyone: dict[str, str] = {}
        self.by_key: dict[str, str] = {}
        for place, agent in enumerate(settings.agents):
            with _about(agent.name, "agents", place, "name"):
                self._enrol(agent)
        with _about("model", "model"):
            shared.connections.pool(self._model)
        self.members = {
            agent.name: self._wire(agent.name, agent, "agents", place)
            for place, agent in enumerate(settings.agents)
        }
        self.members[SUPERVISOR] = self._wire(SUPERVISOR, self._supervisor(), "supervisor")
        at_work = (member for member in self.members.values() if member.agent.graph is None)
        self.connections = list({model: None for member in at_work for model in member.models})
        with _about("fallback", "fallback"):
            clarifies = name_key(settings.fallback) == "clarify"
            self.fallback = None if clarifies else self._declared(settings.fallback)
        self.readers, self.writers = {}, {}
        for key, grants in settings.context.items():
            with _about(f"context key {key}", "context", key):
                self.writers[key] = self._granted(grants.write)
                self.readers[key] = self._granted(grants.read) | self.writers[key]
        self.addressable = self.collapsed(self.everyone)
        """Whom requests are routed to. A pool stands for its members."""
        routable = [self._routable(name) for name in self.addressable]
        self.router = Router(routable, settings.routing, shared.home)

    def redactor(self) -> Redactor:
        declared = [os.environ.get(name, "") for name in self.settings.secrets]
        keys = (key for connection in self.connections for key in connection.api_keys())
        return Redactor([*declared, *filter(looks_like_a_key, keys), *keys_in(os.environ)])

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
            delegates_to=["all"],
        )

    def _wire(self, name: str, agent: Agent, *at: str | int) -> Member:
        with _about(name, *at, "tools"):
            actions = [
                tool for tool in agent.tools if isinstance(tool, str) and tool in LISTED_ACTIONS
            ]
            tools = self._tools(
                [tool for tool in agent.tools if not any(tool is a for a in actions)]
            )
        with _about(name, *at, "model"):
            models = self.shared.connections.pool(
                self._model if agent.model is None else agent.model
            )
            if agent.tools and (unable := [m.name for m in models if not m.calls_tools]):
                raise ConfigError(f"{unable[0]} has no bind_tools, so it cannot use tools")
        with _about(name, *at, "delegates_to"):
            delegates_to = self._reach(agent.delegates_to)
        with _about(name, *at, "hands_off_to"):
            hands_off_to = self._reach([n for n in agent.hands_off_to if name_key(n) != SUPERVISOR])
        with _about(name, *at, "approve"):
            parameters = {t.name: list(t.parameters.get("properties", ())) for t in tools.values()}
            parameters |= {action: [] for action in [*actions, "delegate", "handoff"]}
            approvals = approval_rules(agent.approve, parameters)
        with _about(name, *at, "repeatable"):
            if unknown := [tool for tool in agent.repeatable if tool not in parameters]:
                raise ConfigError(
                    f"{unknown[0]!r} is not one of its tools. {choices(unknown[0], tools)}"
                )
        with _about(name, *at, "graph"):
            _check_graph(agent)
        workload = self.shared.workloads.setdefault(name, Workload(agent))
        return Member(
            name, agent, tools, (), actions, approvals, delegates_to, hands_off_to, models, workload
        )

    def _tools(self, sources: Sequence[Any]) -> dict[str, Tool]:
        tools: dict[str, Tool] = {}
        for source in sources:
            tool = self._tool(source)
            if tool.name in (*OTHER_ACTIONS, *LISTED_ACTIONS):
                raise ConfigError(f"{tool.name!r} is one of Retinue's own tools. Rename yours")
            if tools.setdefault(tool.name, tool) is not tool:
                raise ConfigError(f"two tools are named {tool.name!r}. Rename one of them")
        return tools

    def _tool(self, source: Any) -> Tool:
        if isinstance(source, str):
            if source in BUILT_IN_TOOLS:
                return built_in_tool(source)
            if source in OTHER_ACTIONS:
                raise ConfigError(f"{source!r} is offered when it applies. Leave it out")
            if ":" not in source:
                known = choices(source, [*BUILT_IN_TOOLS, *LISTED_ACTIONS], 40)
                raise ConfigError(
                    f'no built-in tool is named {source!r}. {known} Yours are "module:function"'
                )
            source = load_reference(source)
        if id(source) not in self.shared.tools:
            self.shared.tools[id(source)] = as_tool(source)
        return self.shared.tools[id(source)]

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


def _check_graph(agent: Agent) -> None:
    if agent.graph is None:
        return
    if not hasattr(getattr(agent.graph, "graph", agent.graph), "astream"):
        raise ConfigError("graph= takes a compiled LangGraph graph, a LangChain agent or a Team")
    if agent.tools or agent.model is not None or agent.delegates_to:
        raise ConfigError("a graph brings its own tools and model, and cannot delegate")


@contextmanager
def _about(subject: str, *at: str | int) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        where = f"{subject}: {at[-1]}" if len(at) > 1 and at[0] != "context" else subject
        raise ConfigError(f"{where}: {error}", at=at) from error.__cause__
