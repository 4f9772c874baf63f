"""The tools that one agent has from MCP servers, each under a name that no other has."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from retinue.core.errors import choices
from retinue.core.schemas import portable_parameters, refuse_unknown
from retinue.toolkit.mcp.connection import McpConnection
from retinue.toolkit.mcp.results import shown
from retinue.toolkit.tool import Offer, Tool, ToolContext

_LONGEST_NAME = 64


@dataclass(frozen=True)
class McpToolset:
    allowed: Mapping[McpConnection, Sequence[str]]
    """For each server, patterns for the names of the tools that the agent may use."""
    taken: Collection[str]
    """The names of the agent's other tools."""
    guarded: Collection[str]
    """The names under `approve`."""

    @property
    def servers(self) -> list[str]:
        return [server.name for server in self.allowed]

    @property
    def version(self) -> int:
        return sum(server.version for server in self.allowed)

    async def offer(self) -> Offer:
        offer, found = Offer(), list[tuple[McpConnection, Any]]()
        for server, patterns in self.allowed.items():
            try:
                listing = await server.listing()
            except Exception as error:
                offer.problems += [
                    f"mcp:{server.name}/{p} is unavailable: {error}" for p in patterns
                ]
                continue
            offered, chosen = {tool.name: tool for tool in listing.tools}, dict[str, Any]()
            for pattern in patterns:
                matches = {name: t for name, t in offered.items() if fnmatchcase(name, pattern)}
                chosen |= matches
                if not matches:
                    offer.problems.append(
                        f"mcp:{server.name}/{pattern} is unavailable: the server has no such "
                        f"tool. {choices(pattern, offered)}"
                    )
            found += [(server, tool) for tool in chosen.values()]
            if chosen and listing.instructions:
                offer.instructions[server.name] = listing.instructions
        offer.tools = list(self._named(found))
        # A misspelled name under `approve` would leave the real tool unguarded.
        names = {name for tool in offer.tools for name in tool.names}
        for server in self.allowed:  # a tool that has been withdrawn was no misspelling
            names.update(n for tool in server.ever_offered for n in _spellings(server.name, tool))
        for name in sorted({*self.guarded} - {*self.taken, *names}):
            offer.problems.append(
                f"No MCP tool is offered, as approve names {name!r}. "
                f"{choices(name, [_safe(tool.name) for _, tool in found])}"
            )
            offer.tools, offer.instructions = [], {}
        return offer

    def _named(self, found: Sequence[tuple[McpConnection, Any]]) -> Iterator[Tool]:
        """A tool keeps its own name unless that is in use. Then its server's goes in front."""
        spellings = [_spellings(server.name, offered.name) for server, offered in found]
        uses = Counter([*self.taken, *(name for names in spellings for name in names)])
        for (server, offered), names in zip(found, spellings, strict=True):
            hints = offered.annotations
            repeatable = bool(hints and (hints.read_only_hint or hints.idempotent_hint))
            yield Tool(
                next((name for name in names if uses[name] == 1), names[-1]),
                offered.description or "",
                portable_parameters(offered.input_schema),
                partial(_call, server, offered.name, repeatable),
                repeatable=repeatable,
                validate=partial(_with_defaults, offered.input_schema),
                server=server.name,
                aliases=(offered.name, *names),
            )


def _spellings(server: str, tool: str) -> tuple[str, str, str]:
    digest = hashlib.sha256(f"{server}/{tool}".encode()).hexdigest()[:6]
    qualified = _safe(f"{server}_{tool}")
    return _safe(tool), qualified, f"{qualified[: _LONGEST_NAME - 7]}_{digest}"


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_LONGEST_NAME]


async def _call(
    server: McpConnection,
    name: str,
    repeatable: bool,
    arguments: dict[str, Any],
    context: ToolContext,
) -> str:
    result = await server.call(name, arguments, repeatable=repeatable)
    text = await shown(result, context)
    if result.is_error:
        raise RuntimeError(text)
    return text


def _with_defaults(schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Only the server can validate the arguments, but its schema tells their defaults."""
    refuse_unknown(schema, arguments)
    described = (schema.get("properties") or {}).items()
    defaults = {k: v["default"] for k, v in described if isinstance(v, dict) and "default" in v}
    return defaults | arguments
