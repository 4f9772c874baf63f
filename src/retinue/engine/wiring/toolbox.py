"""Turning what an agent lists under `tools` into tools that can be called."""

import weakref
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from retinue.core.errors import ConfigError, choices
from retinue.core.references import load_reference
from retinue.core.settings import TeamSettings
from retinue.toolkit.adapters import as_tool
from retinue.toolkit.catalog import BUILT_IN_TOOLS, built_in_tool
from retinue.toolkit.mcp.connection import McpConnection
from retinue.toolkit.mcp.toolset import McpToolset
from retinue.toolkit.tool import Tool, Toolset

MEMORY_ACTIONS = ("remember", "recall", "search_knowledge")

LISTED_ACTIONS = ("add_agent", "talk", "publish", "consult", *MEMORY_ACTIONS, "search_results")
"""The engine's tools that an agent has only if it lists them."""

OTHER_ACTIONS = (
    "handoff",
    "delegate",
    "ask_user",
    "find_agents",
    "read_result",
    "read_context",
    "write_context",
)


@dataclass
class AgentTools:
    tools: dict[str, Tool] = field(default_factory=dict)
    actions: list[str] = field(default_factory=list)
    provider_tools: list[dict[str, Any]] = field(default_factory=list)
    servers: dict[McpConnection, list[str]] = field(default_factory=dict)
    """The patterns of tool names that the agent lists for each MCP server."""

    def add_skills(self, folders: Sequence[Path]) -> str:
        """Add the tools that read skills, and return what the system message says of the skills."""
        from retinue.toolkit.skill_tools import skill_tools
        from retinue.toolkit.skills import listing, load_skills

        skills = load_skills(folders)
        for tool in skill_tools(
            skills, has_sandbox=bool({"exec_python", "shell"} & self.tools.keys())
        ):
            _add_tool(self.tools, tool)
        return listing([*skills.values()])

    def toolset(self, guarded: Collection[str]) -> Toolset | None:
        taken = [*self.tools, *LISTED_ACTIONS, *OTHER_ACTIONS]
        return McpToolset(self.servers, taken, guarded) if self.servers else None

    def parameters_of(self, tool: str) -> dict[str, Any] | None:
        """A tool's schema, or None if it is not known yet. Raises if there is no such tool."""
        if own := self.tools.get(tool) or next(
            (t for t in self.tools.values() if tool in t.names), None
        ):
            return own.rule_parameters
        others = [*self.actions, "delegate", "handoff"]
        if tool in others or self.servers:
            return None
        raise ConfigError(
            f"{tool!r} is not one of its tools. {choices(tool, [*self.tools, *others])}"
        )


def _provider_tool(described: Mapping[str, Any]) -> dict[str, Any]:
    if not described or described.keys() & {"function", "parameters", "input_schema", "properties"}:
        raise ConfigError(
            'a dict describes a tool that the provider runs, such as {"type": "web_search"}. '
            "For one of your own, give its function"
        )
    return dict(described)


def _add_tool(tools: dict[str, Tool], tool: Tool) -> None:
    if tool.name in (*OTHER_ACTIONS, *LISTED_ACTIONS):
        raise ConfigError(f"{tool.name!r} is one of Retinue's own tools. Rename yours")
    if tools.setdefault(tool.name, tool) is not tool:
        raise ConfigError(f"two tools are named {tool.name!r}. Rename or leave out one of them")


class Toolbox:
    """A tool or an MCP server that several agents list is set up once."""

    def __init__(self) -> None:
        self._tools: dict[int, tuple[Any, Tool]] = {}
        self._servers: dict[str, McpConnection] = {}

    def tools_for(self, listed: Sequence[Any], settings: TeamSettings) -> AgentTools:
        agent_tools = AgentTools()
        for entry in listed:
            if isinstance(entry, str) and entry in LISTED_ACTIONS:
                agent_tools.actions += [] if entry in agent_tools.actions else [entry]
            elif isinstance(entry, str) and entry.startswith("mcp:"):
                name, _, pattern = entry.removeprefix("mcp:").partition("/")
                agent_tools.servers.setdefault(self._server(name, settings), []).append(
                    pattern or "*"
                )
            elif isinstance(entry, Mapping):
                agent_tools.provider_tools.append(_provider_tool(entry))
            else:
                _add_tool(
                    agent_tools.tools,
                    self._tool(_named(entry) if isinstance(entry, str) else entry),
                )
        return agent_tools

    def _tool(self, source: Any) -> Tool:
        if id(source) not in self._tools:
            self._tools[id(source)] = source, as_tool(source)  # kept, so that its id stays its own
        return self._tools[id(source)][1]

    def _server(self, name: str, settings: TeamSettings) -> McpConnection:
        if name not in settings.mcp:
            raise ConfigError(f"the team has no MCP server {name!r}. {choices(name, settings.mcp)}")
        if name not in self._servers:
            self._servers[name] = McpConnection(name, settings.mcp[name])
            weakref.finalize(self, self._servers[name].close)
        return self._servers[name]


def _named(name: str) -> Any:
    if name in BUILT_IN_TOOLS:
        return built_in_tool(name)
    if name in OTHER_ACTIONS:
        raise ConfigError(f"{name!r} is offered when it applies. Leave it out")
    if ":" not in name:
        known = choices(name, [*BUILT_IN_TOOLS, *LISTED_ACTIONS], 40)
        raise ConfigError(
            f'no built-in tool is named {name!r}. {known} Yours are "module:function"'
        )
    return load_reference(name)
