"""The one shape that every tool has inside Retinue."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class ToolContext:
    """What a tool may know of the task that calls it."""

    run: str
    task: str
    agent: str
    text: str
    """What the task is about: a subtask's brief, else the user's request."""
    files: Mapping[str, Path]
    """The run's attached files, by name."""
    call: str = ""
    """The id of this call, which is unique in its task."""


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
