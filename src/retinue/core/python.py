"""A team's settings for `exec_python` and `shell`."""

import os
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, ByteSize, Field, WithJsonSchema

from retinue.core.units import Duration
from retinue.core.validation import settings

Sandbox = Literal["auto", "bubblewrap", "monty", "unconfined"]
Size = Annotated[
    ByteSize,
    Field(ge=1_000_000, le=2**50),
    WithJsonSchema({"type": ["string", "integer"], "examples": ["500MB", "2GB"]}),
]


def _with_a_python(given: Path) -> Path:
    folder = Path(os.path.abspath(given.expanduser()))  # noqa: PTH100 (its scripts name it unresolved)
    if not (folder / "bin" / "python").exists():
        raise ValueError(f"{folder} has no bin/python. Name a virtual environment, such as .venv")
    return folder


@settings
class Python:
    """Where an agent's code runs, and what one task's session may use."""

    _: KW_ONLY
    sandbox: Sandbox = "auto"
    """`auto` is bubblewrap where it works, else monty. It is never `unconfined`."""
    environment: Annotated[Path, AfterValidator(_with_a_python)] | None = None
    """The virtual environment that code and commands run in. By default, Retinue's own."""
    timeout: Duration = 60
    """The longest that one call may take."""
    memory: Size = ByteSize(2_000_000_000)
    processes: Annotated[int, Field(ge=1, le=100_000)] = 64
    """The most processes that may run at once, counting threads."""
    output: Annotated[int, Field(ge=100)] = 100_000
    """The bytes that are kept of what one call prints."""
    file_size: Size = ByteSize(100_000_000)
    disk: Size = ByteSize(500_000_000)
    """The most that the code may write in all, temporary files included."""
