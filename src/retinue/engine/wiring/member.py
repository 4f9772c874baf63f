"""An agent with everything that it names looked up: tools, approvals, models and reach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from retinue.core.agent import Agent
from retinue.core.balance import Candidate
from retinue.core.errors import ConfigError, missing_extra
from retinue.core.result_types import ResultType
from retinue.engine.wiring.approvals import ApprovalRule
from retinue.engine.wiring.hooks import Hooks
from retinue.models.connection import Connection
from retinue.toolkit.tool import Tool, Toolset

Reach = Mapping[str, str]
"""Names of agents and pools, with their descriptions."""


class Workload(Candidate):
    """How busy an agent is, across runs."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent.concurrency, agent.rate, f"agent {agent.name}")
        self.name = agent.name
        self.tasks: set[object] = set()

    @property
    def load(self) -> float:
        return len(self.tasks) / (self.gate.concurrency or 1)


@dataclass(frozen=True)
class Member:
    name: str
    agent: Agent
    tools: dict[str, Tool]
    toolset: Toolset | None
    """The agent's MCP servers, whose tools join `tools` when it first needs them."""
    actions: Sequence[str]
    approvals: Mapping[str, Sequence[ApprovalRule]]
    delegates_to: Reach
    hands_off_to: Reach
    models: Sequence[Connection]
    workload: Workload
    hooks: Hooks
    provider_tools: Sequence[dict[str, Any]]
    skills: str
    """The names and descriptions of the agent's skills, for the system message."""
    result_type: ResultType | None

    @property
    def may_use_deps(self) -> bool:
        has_hooks = self.hooks != Hooks() or callable(self.agent.instructions)
        return has_hooks or any(tool.injected for tool in self.tools.values())

    @property
    def is_external(self) -> bool:
        """Whether a graph or a remote agent takes its turns, in place of a model."""
        return self.agent.graph is not None or self.agent.a2a is not None

    @property
    def runs_commands_freely(self) -> bool:
        """Whether the agent has `shell`, with no approval or middleware in the way."""
        shell = self.tools.get("shell")
        is_ours = shell is not None and shell.built_in and shell.names.isdisjoint(self.approvals)
        return is_ours and not self.hooks.tool_middleware

    @property
    def delegates(self) -> bool:
        return bool(self.delegates_to) or "add_agent" in self.actions


def check_external(agent: Agent) -> None:
    if agent.graph is None and agent.a2a is None:
        return
    if agent.graph is not None and agent.a2a:
        raise ConfigError("give either a graph or an a2a address")
    if agent.tools or agent.model is not None or agent.delegates_to:
        kind = "a remote agent" if agent.a2a else "a graph"
        raise ConfigError(f"{kind} brings its own tools and model, and cannot delegate")
    if agent.middleware or agent.skills or agent.knowledge or callable(agent.instructions):
        raise ConfigError(
            "it takes its own turns, so middleware, skills, knowledge and instructions "
            "would not reach it"
        )
    if agent.a2a and not find_spec("a2a"):
        raise missing_extra("a remote agent", "a2a")
    if not agent.a2a and not hasattr(getattr(agent.graph, "graph", agent.graph), "astream"):
        raise ConfigError("graph= takes a compiled LangGraph graph, a LangChain agent or a Team")
