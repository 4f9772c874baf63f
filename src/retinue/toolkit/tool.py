"""The one shape that every tool has inside Retinue."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

from retinue.core.errors import Mistake, without_install_command
from retinue.core.events import Fault, ToolEffects
from retinue.core.media import MAX_IN_RESULTS, MEDIA_TYPES, PDF, Media, most_bytes
from retinue.core.parameter_types import MEMBER_NAMES
from retinue.core.settings import TeamSettings
from retinue.core.source import Excerpt, Source
from retinue.core.threads import in_thread
from retinue.toolkit.documents.reader import report_unread
from retinue.toolkit.injection import Injected
from retinue.toolkit.workspace import Workspace

T = TypeVar("T")


class Failed(Exception):
    """A call's failure, in exactly the words that the model is to get."""

    def __init__(self, result: str, fault: Fault) -> None:
        super().__init__(result)
        self.fault = fault

    @staticmethod
    def saying(text: str) -> "Failed":
        """An error that a tool has put in its own words."""
        return Failed(text if text.startswith("Error") else f"Error: {text}", "error")

    @staticmethod
    def of(error: Exception) -> tuple[str, Fault]:
        """What the model is told of an error that a tool has raised."""
        if isinstance(error, Failed):
            return str(error), error.fault
        problem = without_install_command(error)
        if isinstance(error, Mistake):
            return f"Error: {problem}", "mistake"
        return f"Error: {type(error).__name__}: {problem}", "error"


class ToolResources:
    """What tools keep for as long as a task is at work in this process, such as a sandbox."""

    def __init__(self) -> None:
        self._kept: dict[str, Any] = {}
        self._closing = AsyncExitStack()

    async def keep(self, name: str, make: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """Enter `make()` on first use. It is left when the task ends or the run comes to rest.

        Entering must not suspend, since a task's tools run side by side; start up lazily instead.
        """
        if name not in self._kept:
            self._kept[name] = await self._closing.enter_async_context(make())
        kept: T = self._kept[name]
        return kept

    async def close(self) -> None:
        await self._closing.aclose()


@dataclass(frozen=True)
class Services:
    """What the built-in tools may use besides their arguments."""

    workspace: Workspace
    resources: ToolResources
    settings: TeamSettings


@dataclass(frozen=True)
class ToolContext:
    """What a tool may know of the task that calls it."""

    run: str
    task: str
    agent: str
    text: str
    """What the task is about: a subtask's brief, else the user's request."""
    files: Mapping[str, Path]
    """The files that the task may read: name to where its bytes lie, never to be changed.

    Looking one up may block, while it is fetched from a store that machines share.
    """
    call: str = ""
    """The id of this call, which is unique in its task."""
    offered: Services | None = field(default=None, repr=False)
    injected: dict[str, Any] = field(default_factory=dict, repr=False)
    """The values of the tool's injected parameters."""
    media: dict[str, Media] = field(default_factory=dict, repr=False)
    """The images and PDFs of this call's result, by the words that stand for them in its text."""
    effects: ToolEffects = field(default_factory=ToolEffects, repr=False)
    sources: list[Source] = field(default_factory=list, repr=False)
    """The places in files that this call's result shows."""
    unread: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def services(self) -> Services:
        assert self.offered, "this tool works only inside a run"
        return self.offered

    @property
    def workspace(self) -> Workspace:
        return self.services.workspace

    def cite(self, excerpt: Excerpt) -> str:
        """Make an excerpt part of the call's result. Returns its text."""
        self.sources.extend(excerpt.sources)
        self.unread.update(report_unread(excerpt.unread))
        return excerpt.text

    async def show(self, content: bytes, media_type: str, name: str | None = None) -> str:
        """Add an image or a PDF to the call's result. Returns the words that stand for it."""
        about, kind = (
            f"{media_type}, {len(content):,} bytes",
            "PDF" if media_type == PDF else "Image",
        )
        if media_type not in MEDIA_TYPES:
            return f"[Content that a model cannot be shown: {about}]"
        if len(content) > most_bytes(media_type) or len(self.media) >= MAX_IN_RESULTS:
            return (
                f"[{kind} that is not shown: {about}. A result can show {MAX_IN_RESULTS}, "
                f"of up to {most_bytes(media_type):,} bytes each]"
            )
        digest, _ = await in_thread(self.workspace.contents.put, content)
        label = f"[{kind} {len(self.media) + 1}: {about}]"
        self.media[label] = Media(digest=digest, media_type=media_type, name=name)
        return label


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """The JSON Schema of the arguments."""
    call: Callable[[dict[str, Any], ToolContext], Awaitable[str]]
    """Whatever it raises goes back to the model; a `Mistake` as its bare message."""
    brief: Callable[[ToolContext], Awaitable[str]] | None = None
    """Says what the agent should know before its first turn."""
    repeatable: bool = False
    """Whether a call that a crash cut short may simply be made again."""
    in_order: bool = False
    """Such calls of one turn run one after another, since each may build on the last."""
    built_in: bool = False
    """Whether it is Retinue's own. It changes only the workspace, so a fork runs it again."""
    validate: Callable[[dict[str, Any]], dict[str, Any]] = dict
    """Gives the arguments as the tool will get them, defaults included, or raises `Mistake`."""
    member_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each parameter that takes a Python enum, the names of its members."""
    after_resume: str | None = None
    """What an agent that has used it is told when its run is resumed."""
    server: str | None = None
    """The MCP server that offers it."""
    injected: Mapping[str, Injected] = field(default_factory=dict)
    """The parameters that Retinue fills in."""
    withheld: Collection[str] = ()
    """The parameters whose values are never taken from a model."""
    source: Any = None
    """The LangChain tool that it was made of, which is what middleware expects."""
    aliases: Sequence[str] = ()
    """Its other names, by which a rule or another agent may know it."""

    @property
    def names(self) -> set[str]:
        return {self.name, *self.aliases}

    @cached_property
    def rule_parameters(self) -> dict[str, Any]:
        """`parameters` for an approval rule, which may also call an enum's member by its name."""
        properties = dict(self.parameters.get("properties", {}))
        for name in self.member_names.keys() & properties.keys():
            properties[name] = {**properties[name], MEMBER_NAMES: self.member_names[name]}
        return {**self.parameters, "properties": properties}


@dataclass
class Offer:
    tools: list[Tool] = field(default_factory=list)
    instructions: dict[str, str] = field(default_factory=dict)
    """What each server says of how to use its tools."""
    problems: list[str] = field(default_factory=list)


class Toolset(Protocol):
    """Tools that are known only once their servers have been asked for them."""

    @property
    def servers(self) -> Sequence[str]: ...

    @property
    def version(self) -> int:
        """Rises whenever the offer may have changed."""

    async def offer(self) -> Offer: ...
