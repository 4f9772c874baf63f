"""An agent with everything that it names looked up: tools, approvals, models and reach."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from retinue.core.agent import Agent
from retinue.core.balance import Candidate
from retinue.core.task_record import TaskRecord
from retinue.engine.wiring.approvals import ApprovalRule
from retinue.models.connection import Connection
from retinue.toolkit.tool import Tool, Toolset

if TYPE_CHECKING:
    from retinue.engine.session import Session
    from retinue.engine.wiring.roster import Roster

Reach = Mapping[str, str]
"""Names of agents and pools, with their descriptions."""


class Workload(Candidate):
    """How busy an agent is, across runs."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent.concurrency, agent.rate)
        self.name = agent.name
        self.tasks: set[object] = set()

    @property
    def load(self) -> float:
        return len(self.tasks) / (self.gate.concurrency or 1)


class Guest(ABC):
    """What takes an agent's turns in place of a model."""

    @abstractmethod
    async def take_turn(self, session: "Session", task: TaskRecord) -> None:
        """Journal an answer or questions, or raise `TaskEnded`."""

    def teams(self) -> list["Roster"]:
        """The teams of this process that do its work."""
        return []

    async def call_off(self, task: TaskRecord) -> None:
        """The run was cancelled: end whatever the task has left open elsewhere."""
        return


@dataclass(frozen=True)
class Member:
    name: str
    agent: Agent
    tools: dict[str, Tool]
    toolset: Toolset | None
    """Its tools join `tools` when the agent first needs them."""
    actions: Sequence[str]
    approvals: Mapping[str, Sequence[ApprovalRule]]
    delegates_to: Reach
    hands_off_to: Reach
    models: Sequence[Connection]
    workload: Workload
    guest: Guest | None = None

    @property
    def delegates(self) -> bool:
        return bool(self.delegates_to) or "add_agent" in self.actions
