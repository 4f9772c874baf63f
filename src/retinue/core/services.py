"""A team's settings for the outside services that it uses."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from retinue.core.errors import ConfigError
from retinue.core.units import Duration
from retinue.core.validation import OneOrMany, settings

_VARIABLE = re.compile(r"\$\{(\w+)\}")


@settings
class Tracing:
    _: KW_ONLY
    content: bool | None = None
    """Whether traces hold prompts, replies and results. By default, only LangSmith's do."""
    opentelemetry: bool | None = None
    """Whether to export spans. By default they are exported if an OTLP endpoint is set."""


@settings
class McpServer:
    """A `command` to talk to over stdio, or a `url`. Any text may hold ${VARIABLE}."""

    _: KW_ONLY
    command: str | None = None
    args: Annotated[Sequence[str], OneOrMany] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    """The variables to add to the server's minimal environment. It inherits no keys."""
    cwd: Path | None = None
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: Duration = 120
    """The longest that one call may take."""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")

    def named_texts(self) -> list[tuple[str, str]]:
        """Pair each setting's text with its name. An argument is named by the one before it."""
        arguments = zip(["", *self.args], self.args, strict=False)
        return [*arguments, *self.env.items(), *self.headers.items(), ("url", self.url or "")]


@settings
class RemoteAgent:
    """An agent that speaks A2A. Any text may hold ${VARIABLE}."""

    url: str
    """The agent's base address, or the address of its card if it ends in .json."""
    _: KW_ONLY
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The headers that go with each call, and only to the origin of `url`."""

    def __post_init__(self) -> None:
        if not _VARIABLE.search(self.url):
            web_address(self.url)

    def named_texts(self) -> list[tuple[str, str]]:
        return [*self.headers.items(), ("url", self.url)]


def remote_agent(given: Any) -> RemoteAgent:
    if isinstance(given, RemoteAgent):
        return given
    if not isinstance(given, str | Mapping):
        raise ValueError("needs a URL, or the keys url and headers")
    try:
        return RemoteAgent(given) if isinstance(given, str) else RemoteAgent(**given)
    except (ConfigError, TypeError) as error:
        raise ValueError(str(error).removeprefix("RemoteAgent: ")) from None


def web_address(url: str) -> str:
    """Check that a URL is a web address. No error quotes it, since it may hold a secret."""
    try:
        parts = urlsplit(url := url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("the url needs http:// or https:// and a host, as in https://example.com")
    if parts.username is not None:
        raise ValueError("the url holds credentials. Put them under headers")
    return url


def expand(text: str) -> str:
    try:
        return _VARIABLE.sub(lambda match: os.environ[match[1]], text)
    except KeyError as error:
        raise ConfigError(f"the environment variable {error.args[0]} is not set") from None
