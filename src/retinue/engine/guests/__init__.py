"""Specialists that do their work elsewhere than in the agent loop: graphs and remote agents."""

from importlib.util import find_spec

from retinue.core.agent import Agent
from retinue.core.errors import ConfigError, missing_extra
from retinue.engine.wiring.member import Guest


def guest_for(agent: Agent) -> Guest | None:
    """Each kind is imported only by a team that has one."""
    if agent.graph is None and agent.a2a is None:
        return None
    if agent.graph is not None and agent.a2a:
        raise ConfigError("give either a graph or an a2a address")
    if agent.tools or agent.model is not None or agent.delegates_to:
        kind = "a remote agent" if agent.a2a else "a graph"
        raise ConfigError(f"{kind} brings its own tools and model, and cannot delegate")
    if agent.a2a:
        if not find_spec("a2a"):
            raise missing_extra("a remote agent", "a2a")
        from retinue.engine.guests.remote import RemoteGuest

        return RemoteGuest(agent.a2a)
    from retinue.engine.guests.graph import GraphGuest

    return GraphGuest(agent.graph)
