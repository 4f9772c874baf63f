"""Teams of specialist agents on LangGraph that route, hand off, ask and split work."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retinue.client.client import Client
    from retinue.core.agent import Agent, Endpoint
    from retinue.core.caller import Caller
    from retinue.core.decision import Decision
    from retinue.core.errors import ConfigError, InputError, RetinueError, StoreError
    from retinue.core.events import Event
    from retinue.core.plan import Plan, Subtask
    from retinue.core.run import Question, Run, Task
    from retinue.server.server import Server
    from retinue.team import Team

__all__ = [
    "Agent",
    "Caller",
    "Client",
    "ConfigError",
    "Decision",
    "Endpoint",
    "Event",
    "InputError",
    "Plan",
    "Question",
    "RetinueError",
    "Run",
    "Server",
    "StoreError",
    "Subtask",
    "Task",
    "Team",
]

_MODULES = (
    "core.errors",
    "core.caller",
    "core.agent",
    "core.decision",
    "core.run",
    "core.events",
    "core.plan",
    "client.client",
    "team",
    "server.server",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import on first use, so that the command line starts without LangGraph."""
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f"retinue.{module}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'retinue' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
