"""What an agent knows as it starts on a task. Prompts are rendered from this and nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class EarlierCall:
    """A tool call that an agent made for an earlier request of the thread."""

    id: str
    name: str
    arguments: dict[str, Any]
    result: str
    failed: bool


@dataclass(frozen=True)
class Work:
    """Who gave a run's answer, and the calls that led to it."""

    holders: Sequence[str]
    """The agent and, if that is a team, the agent in it, and so on."""
    calls: Sequence[EarlierCall]
    """The calls that the innermost of those agents made."""


@dataclass(frozen=True)
class Exchange:
    """Something said and the reply to it: a request and its answer, or a question and its."""

    said: str
    reply: str
    agent: str | None = field(default=None, compare=False)
    """Who held the request last, if that is known."""
    run: str | None = field(default=None, compare=False)
    calls: Sequence[EarlierCall] = ()
    """The calls that led to the reply. Only the agent that made them is given them."""


@dataclass(frozen=True)
class Situation:
    agent: str
    """The agent's name; "supervisor" for the supervisor."""
    description: str
    instructions: str
    request: str
    """The user's request, word for word."""
    task: str = ""
    """The task's id."""
    colleagues: Mapping[str, str] = field(default_factory=dict)
    """Name to description, for the agents that it may hand off or delegate to."""
    unlisted: int = 0
    """How many more agents the agent can reach than `colleagues` shows."""
    brief: str | None = None
    """A subtask's own task text; None on the root task."""
    checklist: Sequence[str] = ()
    results: Mapping[str, str] = field(default_factory=dict)
    """Task id to result, for what a subtask needs."""
    handoffs: Sequence[str] = ()
    """The notes and findings of the agents that held the task before."""
    answers: Sequence[Exchange] = ()
    """Questions that other agents put to the user, with the answers."""
    history: Sequence[Exchange] = ()
    """The thread's earlier requests and answers."""
    files: Sequence[str] = ()
    """The names of the attached files."""
    briefings: Mapping[str, str] = field(default_factory=dict)
    """Tool name to what that tool wants the agent to know, such as a database's tables."""

    @property
    def history_length(self) -> int:
        """How many messages of a prompt the history takes."""
        return sum(2 + 2 * len(exchange.calls) for exchange in self.history)
