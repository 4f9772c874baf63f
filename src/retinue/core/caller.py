"""What a user's tool or hook may ask to know."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

from retinue.core.errors import InputError
from retinue.core.threads import wait_for


@dataclass(frozen=True)
class Caller:
    """Who is asking. A tool's parameter of this type is filled in, and hidden from the model."""

    run: str
    """The id of the run."""
    task: str
    """The id of the task that makes the call."""
    agent: str
    """The name of the agent that holds that task."""
    idempotency_key: str
    """A key that is the same if this very call is made again after a crash, and else differs."""
    files: Mapping[str, Path]
    """The workspace's files that the agent may read. Their contents must not be changed."""
    user: str | None = None
    """The run's user, as the application or the server named it. No model can change it."""
    thread: str = ""
    """The id of the run's conversation."""
    context: Mapping[str, Any] = field(default_factory=lambda: MappingProxyType({}), repr=False)
    """The shared keys, to be read only."""
    deps: Any = field(default=None, repr=False, compare=False)
    """The run's dependencies: what `run(deps=)` was given, or what `Team(deps=)` has made."""
    _write: Callable[[str, bytes], Awaitable[object]] | None = field(
        default=None, repr=False, compare=False
    )

    def write_file(self, path: str, content: str | bytes) -> None:
        """Put `content` at `path` in the run's workspace, within the agent's grants.

        In an async function, await `awrite_file` instead.
        """
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return wait_for(self.awrite_file(path, content))
        raise InputError("write_file would block the run here. Await awrite_file instead.")

    async def awrite_file(self, path: str, content: str | bytes) -> None:
        """Put `content` at `path` as `write_file` does, on the caller's event loop."""
        if not self._write:
            raise InputError("Only the caller of a task that is at work has a workspace.")
        await self._write(path, content.encode() if isinstance(content, str) else content)


def idempotency_key(run: str, task: str, call: str = "") -> str:
    return hashlib.sha256(f"{run}\n{task}\n{call}".encode()).hexdigest()[:32]
