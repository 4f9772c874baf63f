"""A team's settings for the outside services that it uses."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Annotated

from retinue.core.errors import ConfigError
from retinue.core.units import Duration
from retinue.core.validation import OneOrMany, settings

_VARIABLE = re.compile(r"\$\{(\w+)\}")


@settings
class Tracing:
    _: KW_ONLY
    content: bool = True
    """Whether traces sent to LangSmith or OpenTelemetry hold prompts, replies and results."""
    opentelemetry: bool | None = None
    """By default, on only when an OTLP endpoint is set in the environment."""


@settings
class McpServer:
    """A `command` to talk to over stdio, or a `url`. Any text may hold ${VARIABLE}."""

    _: KW_ONLY
    command: str | None = None
    args: Annotated[Sequence[str], OneOrMany] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to a minimal environment. The server inherits no keys."""
    cwd: Path | None = None
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: Duration = 120
    """For one call."""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")

    def variables(self) -> list[str]:
        texts = [*self.args, *self.env.values(), *self.headers.values(), self.url or ""]
        return _VARIABLE.findall(" ".join(texts))


def expand(text: str) -> str:
    try:
        return _VARIABLE.sub(lambda match: os.environ[match[1]], text)
    except KeyError as error:
        raise ConfigError(f"the environment variable {error.args[0]} is not set") from None
