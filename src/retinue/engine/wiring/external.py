"""Checking an agent that is a graph or a remote agent."""

from importlib.util import find_spec

from retinue.core.agent import Agent
from retinue.core.errors import ConfigError, missing_extra


def check_external(agent: Agent) -> None:
    if agent.graph is None and agent.a2a is None:
        return
    if agent.graph is not None and agent.a2a:
        raise ConfigError("give either a graph or an a2a address")
    if agent.tools or agent.model is not None or agent.delegates_to:
        kind = "a remote agent" if agent.a2a else "a graph"
        raise ConfigError(f"{kind} brings its own tools and model, and cannot delegate")
    if agent.middleware or agent.skills or agent.knowledge or callable(agent.instructions):
        raise ConfigError(
            "it takes its own turns, so middleware, skills, knowledge and instructions "
            "would not reach it"
        )
    if agent.a2a and not find_spec("a2a"):
        raise missing_extra("a remote agent", "a2a")
    if not agent.a2a and not hasattr(getattr(agent.graph, "graph", agent.graph), "astream"):
        raise ConfigError("graph= takes a compiled LangGraph graph, a LangChain agent or a Team")
