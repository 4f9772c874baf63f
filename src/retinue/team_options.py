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
    """The further keyword arguments of `Team`. Each is also a key of the team file."""

    name: str
    """Keeps its memory apart from that of other teams in the same store."""
    routing: Mapping[str, Any]
    """How examples route a request; see `Routing`."""
    deps: Callable[[Caller], Any]
    """`f(caller)`, which makes a run's dependencies in each process that works on it."""
    middleware: Sequence[Any]
    """LangChain middleware for every agent, outside each agent's own."""
    guards: Mapping[str, Sequence[Guard]]
    """Functions that may change or refuse each `request` and each `answer`."""
    wording: Mapping[str, str | Sequence[str]]
    """Your own words for the fixed texts that an end user may read."""
    state: type
    """A TypedDict, dataclass or Pydantic model, whose fields are the shared keys."""
    context: Mapping[str, Mapping[str, Any]]
    """For each shared key, which agents may read it and which may write it."""
    topics: Mapping[str, type]
    """The type that each topic's messages must have."""
    mcp: Mapping[str, Mapping[str, Any]]
    """MCP servers, by the names that agents' `tools` give them."""
    python: Mapping[str, Any]
    """Settings of the Python sandbox."""
    knowledge: FilePath
    """The folder that `search_knowledge` searches."""
    memory: BaseStore
    """A LangGraph store for long-term memory. By default that lies beside the runs."""
    tracing: Mapping[str, Any]
    """What is sent to LangSmith and OpenTelemetry."""
    secrets: Sequence[str]
    """Environment variables whose values must never be stored or shown to a model."""
    engine: EngineName
    """Short for `engine` in `orchestration`."""
    max_agents: int
    """Short for `max_agents` in `orchestration`."""
    timeout: float | str | None
    """Short for `timeout` in `orchestration`."""
    retry_policy: RetryPolicy
    """Short for `retry_policy` in `orchestration`."""
    cluster: str
    """Short for `cluster` in `orchestration`."""
    heartbeat: float | str
    """Short for `heartbeat` in `orchestration`."""
    worker_wait: float | str | None
    """Short for `worker_wait` in `orchestration`."""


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
    """The options of `Team.resume`."""

    by: str | None
    """Who gives the answers. The journal keeps the name."""


class RunOptions(_WorkOptions, total=False):
    """The options of `Team.run` and `Team.stream`."""

    thread: str | None
    """The conversation to carry on; a new one by default."""
    user: str | None
    """Whom the run is for. Its thread, its id and what it remembers are that user's alone."""
    id: str | None
    """The run's id. The same id again starts no second run."""
    files: Iterable[FilePath] | FilePath
    """Files and folders to attach to the run's workspace."""
    plan: Plan | None
    """Run this, with no routing and no planning call."""
    context: Mapping[str, Any] | None
    """First values for the shared context."""
    may_approve: bool
    """Whether the request may answer its thread's open approval. By default it may."""


class MapOptions(_WorkOptions, total=False):
    """The options of `Team.map`."""

    id: str | None
    """The run's id. The same id again does only the rows that are not done."""
    out: FilePath | None
    """Where to write the table with its results, also if the run is interrupted."""
    first: int | None
    """Try only so many rows. The run's `estimate` then says what all would take."""
    concurrency: int | None
    """How many rows are worked on at once. By default, the team's `max_agents`."""
    user: str | None
    """Whom the run is for."""
    context: Mapping[str, Any] | None
    """First values for the shared context."""
