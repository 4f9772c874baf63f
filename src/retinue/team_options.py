"""The keyword arguments of `Team` and of its methods."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

from langgraph.store.base import BaseStore

from retinue.core.caller import Caller
from retinue.core.events import AnyEvent
from retinue.core.guards import Guard
from retinue.core.limits import EngineName, RetryPolicy
from retinue.core.plan import Plan

FilePath = str | PathLike[str]


class TeamKeys(TypedDict, total=False):
    name: str
    routing: Mapping[str, Any]
    deps: Callable[[Caller], Any]
    middleware: Sequence[Any]
    guards: Mapping[str, Sequence[Guard]]
    wording: Mapping[str, str | Sequence[str]]
    state: type
    context: Mapping[str, Mapping[str, Any]]
    topics: Mapping[str, type]
    mcp: Mapping[str, Mapping[str, Any]]
    python: Mapping[str, Any]
    knowledge: FilePath
    memory: BaseStore
    tracing: Mapping[str, Any]
    secrets: Sequence[str]
    engine: EngineName
    max_agents: int
    timeout: float | str | None
    retry_policy: RetryPolicy
    cluster: str
    heartbeat: float | str
    worker_wait: float | str | None


class _WorkOptions(TypedDict, total=False):
    limits: Mapping[str, Any] | None
    """Limits for this run in place of the team's."""
    on_event: Callable[[AnyEvent], object] | None
    """Called with each event once it is stored. It may be async, and must not block."""
    tokens: bool
    """Whether `on_event` also gets the models' text as it is written."""
    deps: Any
    """Any object that tools and hooks need. It is never stored, so give it to each resume too."""
    result_type: Any
    """The type of the run's answer. A resume needs it only if it cannot be imported."""


class ResumeOptions(_WorkOptions, total=False):
    by: str | None
    """Who gives the answers. The journal keeps the name."""


class RunOptions(_WorkOptions, total=False):
    thread: str | None
    """The conversation to carry on; a new one by default."""
    user: str | None
    """Whom the run is for. Its thread, its id and what it remembers are that user's alone."""
    id: str | None
    """The run's id. The same id again starts no second run."""
    files: Iterable[FilePath] | FilePath
    plan: Plan | None
    """Run this, with no routing and no planning call."""
    context: Mapping[str, Any] | None
    """First values for the shared context."""
    may_approve: bool
    """Whether the request may answer its thread's open approval. By default it may."""


class MapOptions(_WorkOptions, total=False):
    id: str | None
    """The run's id. The same id again does only the rows that are not done."""
    out: FilePath | None
    """Where to write the table with its results, also if the run is interrupted."""
    first: int | None
    """Try only so many rows. The run's `estimate` then says what all would take."""
    concurrency: int | None
    """How many rows are worked on at once. By default, the team's `max_agents`."""
    user: str | None
    context: Mapping[str, Any] | None
