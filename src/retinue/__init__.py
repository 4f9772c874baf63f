"""Teams of specialist agents on LangGraph that route, hand off, ask and split work."""

from importlib import import_module
from typing import TYPE_CHECKING

from retinue.core.collector import collector_paused

if TYPE_CHECKING:
    from retinue.client.client import Client
    from retinue.core.agent import Agent, Endpoint
    from retinue.core.caller import Caller
    from retinue.core.decision import Decision
    from retinue.core.errors import ConfigError, InputError, Refused, RetinueError, StoreError
    from retinue.core.events import AnyEvent as Event  # when run, their base class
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
    "Refused",
    "RetinueError",
    "Run",
    "Server",
    "StoreError",
    "Subtask",
    "Task",
    "Team",
]

_MODULES = {
    "Agent": "core.agent",
    "Caller": "core.caller",
    "Client": "client.client",
    "ConfigError": "core.errors",
    "Decision": "core.decision",
    "Endpoint": "core.agent",
    "Event": "core.events",
    "InputError": "core.errors",
    "Plan": "core.plan",
    "Question": "core.run",
    "Refused": "core.errors",
    "RetinueError": "core.errors",
    "Run": "core.run",
    "Server": "server.server",
    "StoreError": "core.errors",
    "Subtask": "core.plan",
    "Task": "core.run",
    "Team": "team",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import on first use, so that the command line and the client start without LangGraph."""
        if name not in _MODULES:
            raise AttributeError(f"module 'retinue' has no attribute {name!r}")
        with collector_paused():
            found = globals()[name] = getattr(import_module(f"retinue.{_MODULES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return __all__
