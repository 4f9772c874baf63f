"""What a user's tool may ask to know."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Caller:
    """A tool's parameter of this type is filled in by Retinue, and hidden from the model."""

    run: str
    task: str
    agent: str
    idempotency_key: str
    """The same if this very call is made again after a crash, and different for every other."""
    files: Mapping[str, Path]
    """The workspace's files that the agent may read. Their contents must not be changed."""
    user: str | None = None
    """The run's user, as the application or the server named it. No model can change it."""
    thread: str = ""
