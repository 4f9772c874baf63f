"""Everything that defines a team. The team file has the same keys."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from retinue.core.agent import Agent, Supervisor, Text
from retinue.core.guards import Guards
from retinue.core.limits import Limits, Orchestration
from retinue.core.python import Python
from retinue.core.routing import Routing
from retinue.core.services import McpServer, Tracing
from retinue.core.sharing import ContextKey
from retinue.core.validation import CommasOrMany, OneOrMany, settings
from retinue.core.wording import Wording

MAX_AGENTS = 10_000


def _variable_name(name: str) -> str:
    if not name.isidentifier():  # not quoted in the error, since it may be the secret itself
        raise ValueError("give the name of an environment variable, not its value")
    return name


VariableName = Annotated[str, AfterValidator(_variable_name)]


@settings
class TeamSettings:
    agents: Annotated[Sequence[Agent], OneOrMany, Field(min_length=1, max_length=MAX_AGENTS)]
    _: KW_ONLY
    name: Text = "team"
    """The team's name, which keeps its memory apart from other teams' in one store."""
    model: Any = None
    store: Any = field(default=None, repr=False)
    """A SQLite file or its folder, or a PostgreSQL URL. By default, RETINUE_STORE."""
    supervisor: Supervisor = field(default_factory=Supervisor)
    fallback: Text = "clarify"
    orchestration: Orchestration = field(default_factory=Orchestration)
    limits: Limits = field(default_factory=Limits)
    routing: Routing = field(default_factory=Routing)
    deps: Callable[..., Any] | None = None
    """`f(caller)`, which makes a run's dependencies in each process that works on it."""
    middleware: Annotated[Sequence[Any], CommasOrMany] = ()
    """LangChain middleware for every agent, outside each one's own."""
    guards: Guards = field(default_factory=Guards)
    wording: Wording = field(default_factory=Wording)
    """Your own words for the fixed texts that an end user may read."""
    state: Any = None
    """A TypedDict, dataclass or Pydantic model. Its fields are shared keys, with their types."""
    context: Mapping[Text, ContextKey] = field(default_factory=dict)
    topics: Mapping[Text, type[BaseModel]] = field(default_factory=dict)
    """The type that a topic's messages must have. Other topics carry text."""
    mcp: Mapping[Text, McpServer] = field(default_factory=dict)
    python: Python = field(default_factory=Python)
    knowledge: Path | None = None
    """The folder that `search_knowledge` searches."""
    memory: Any = None
    """A LangGraph store to keep memory in. By default it is kept beside the runs."""
    tracing: Tracing = field(default_factory=Tracing)
    secrets: Annotated[Sequence[VariableName], OneOrMany] = ()
    """Environment variables whose values must never be stored or shown to a model."""
