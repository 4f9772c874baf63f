"""An agent is plain data: a persona, its tools and its reach."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    StringConstraints,
)

from retinue.core.errors import Mistake
from retinue.core.files import workspace_path
from retinue.core.guards import Guards
from retinue.core.names import SUPERVISOR, name_key
from retinue.core.services import RemoteAgent, remote_agent
from retinue.core.text import has_control_characters
from retinue.core.units import parse_rate
from retinue.core.validation import CommasOrMany, OneOrMany, settings

# The team graph has nodes of these names, and "all" stands for every agent.
_RESERVED = (SUPERVISOR, "clarify", "handoff", "subtask", "join", "all")

_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def _usable_name(name: str) -> str:
    name = name.replace("\xa0", " ").strip()
    if not name_key(name) or len(name) > 64:
        raise ValueError("a name needs 1 to 64 characters")
    if has_control_characters(name) or {":", "|"} & set(name) or name.startswith("__"):
        raise ValueError(f"{name!r} cannot hold ':', '|' or control characters, or start with '__'")
    if name_key(name) in _RESERVED:
        raise ValueError(f"{name!r} is reserved. Pick a name other than {', '.join(_RESERVED)}")
    return name


def _usable_rate(rate: str) -> str:
    parse_rate(rate)
    return rate


def _usable_folder(folder: str) -> str:
    try:
        return workspace_path(folder)
    except Mistake as error:
        raise ValueError(str(error)) from None


def _text_or_function(given: Any) -> Any:
    if callable(given):
        return given
    if isinstance(given, bool) or not isinstance(given, str | int | float):
        raise ValueError("give a text or a function; in a file, {from: module:function}")
    if len(str(given)) > MAX_INSTRUCTION_CHARS:
        raise ValueError(f"they can have at most {MAX_INSTRUCTION_CHARS:,} characters")
    return str(given)


Folders = Annotated[Sequence[Annotated[str, AfterValidator(_usable_folder)]], OneOrMany]
Name = Annotated[str, AfterValidator(_usable_name)]
Rate = Annotated[str, AfterValidator(_usable_rate)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]
MAX_INSTRUCTION_CHARS = 200_000
Instructions = Annotated[
    Any, BeforeValidator(_text_or_function, json_schema_input_type=str | dict[Literal["from"], str])
]
Words = Annotated[Sequence[Text], CommasOrMany]
Approval = str | Mapping[str, str | Callable[..., bool]]


@settings
class Agent:
    """A specialist. Only the name and the description are needed."""

    name: Name
    """The name by which the supervisor and the other agents call this agent."""
    description: Text
    """What the agent is for. The supervisor and its colleagues choose by this."""
    _: KW_ONLY
    instructions: Instructions = ""
    """A text for the system message, or `f(caller)`, which gives one for each task."""
    model: Any = None
    """A LangChain chat model, "provider:NAME", "local", an `Endpoint`, or a list of those."""
    tools: Annotated[Sequence[Any], CommasOrMany] = ()
    """Functions, LangChain tools, names of built-in tools, "module:function", or a dict that
    describes a provider's own tool."""
    skills: Annotated[Sequence[Path], OneOrMany] = ()
    """A folder of skills in the Agent Skills format, or one skill's folder."""
    middleware: Annotated[Sequence[Any], CommasOrMany] = ()
    """LangChain middleware that wraps the agent's model calls or tool calls."""
    guards: Guards = field(default_factory=Guards)
    """Functions that may change or refuse the agent's `request` and its `answer`."""
    approve: Annotated[Sequence[Any] | Approval, OneOrMany] = ()
    """The tools whose calls a person must approve."""
    repeatable: Words = ()
    """The tools that are safe to call again when a crash cut a call short, and may be polled."""
    reads: Folders = ("",)
    """The folders of the workspace that the agent may read; all by default."""
    writes: Folders = ("",)
    """The folders of the workspace that the agent may write to; all by default."""
    remembers: Annotated[Sequence[Literal["agent", "team"]], CommasOrMany] = ()
    """The scopes of memory, shared by all users, that the agent may write to."""
    knowledge: Path | None = None
    """A folder of documents that the agent searches in place of the team's."""
    keywords: Words = ()
    """Words or phrases that route a request to the agent with no model call."""
    patterns: Annotated[Sequence[Text], OneOrMany] = ()
    """Regular expressions that route a request to the agent with no model call."""
    examples: Annotated[Sequence[Text | Path], OneOrMany] = ()
    """Requests that the agent should get, or files of them. Similar requests are routed to it."""
    delegates_to: Words = ()
    """The agents that this one may give subtasks to, or "all". By default there are none."""
    hands_off_to: Words = ("all",)
    """The agents that this one may pass a task to, or "all"."""
    handoff_filter: Literal["findings", "note"] | Callable[[str, Sequence[str]], str] = "findings"
    """What goes along with a handoff: note and findings, the note, or `f(note, findings)`."""
    result_type: Any = None
    """The type of the agent's answers: any that Pydantic can validate."""
    subscribes: Words = ()
    """The topics whose messages the agent gets."""
    pool: Name | None = None
    """A name that the agent shares with the others that can stand in for it."""
    concurrency: PositiveInt | None = None
    """The most calls that the agent has under way at once, across runs."""
    rate: Rate | None = None
    """The most model calls that the agent starts, such as "60/min", across runs."""
    graph: Any = None
    """A compiled LangGraph graph, LangChain agent or `Team` that does the work instead."""
    a2a: Annotated[Any, BeforeValidator(remote_agent, json_schema_input_type=str | RemoteAgent)] = (
        None
    )
    """The URL of a remote A2A agent that does the work instead, or its `url` and `headers`."""


@settings
class Supervisor:
    """What a team may add to its supervisor."""

    _: KW_ONLY
    instructions: Instructions = ""
    model: Any = None
    tools: Annotated[Sequence[Any], CommasOrMany] = ()
    approve: Annotated[Sequence[Any] | Approval, OneOrMany] = ()
    remembers: Annotated[Sequence[Literal["agent", "team"]], CommasOrMany] = ()


@settings
class Endpoint:
    """A model, where to reach it, and how hard to press it. Its limits hold across runs."""

    model: Any
    """"provider:NAME", "local", or a LangChain chat model."""
    _: KW_ONLY
    api: Literal["responses", "chat"] | None = None
    """Which of OpenAI's APIs to call. By default, the one that its address and its model need."""
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Keyword arguments for the provider's LangChain class, such as `max_tokens`."""
    base_url: str | None = None
    """The server's address, if it is not the provider's own."""
    api_key_env: str | None = None
    """The environment variable that holds the key."""
    concurrency: PositiveInt | None = None
    """The most calls that are under way at once."""
    rate: Rate | None = None
    """The most calls that are started in some time, such as "60/min"."""
    price: tuple[_Dollars, _Dollars] | tuple[_Dollars, _Dollars, _Dollars] | None = None
    """US dollars per million tokens of input, of output and, if that is less, of cached input."""
    window: PositiveInt | None = None
    """The tokens that the model reads at once. By default its profile says, or else 128,000."""
    guided: bool | None = None
    """Whether to help a small model choose among its tools. By default, only the embedded one."""
