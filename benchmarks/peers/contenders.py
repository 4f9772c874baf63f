"""Who runs: in which environment, with which teams, and how a model speaks to it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import dialects


@dataclass(frozen=True)
class Contender:
    name: str
    environment: str
    module: str
    route: Callable | None
    plan: Callable
    teams: tuple[str, ...] = ("desk", "audit", "responses_audit")
    is_peer: bool = True
    """Targets are set against the best peer."""


RETINUE = Contender(
    "retinue",
    "retinue",
    "with_retinue",
    dialects.by_handoff,
    dialects.as_data,
    teams=("desk", "audit", "responses_audit", "stored_audit"),
    is_peer=False,
)
DEEPAGENTS = Contender(
    "deepagents", "deepagents", "with_deepagents", dialects.by_task, dialects.as_task_calls
)
BY_HAND = Contender(
    "langgraph", "langgraph", "with_langgraph", dialects.by_handoff, dialects.as_data, is_peer=False
)
CONTENDERS = [
    RETINUE,
    replace(RETINUE, name="retinue-graph", module="with_retinue_graph", teams=DEEPAGENTS.teams),
    Contender(
        "openai-agents",
        "openai-agents",
        "with_openai_agents",
        dialects.by_transfer,
        dialects.as_worker_calls,
    ),
    Contender("adk", "adk", "with_adk", dialects.by_agent_name, dialects.as_requests),
    Contender(
        "pydantic-ai",
        "pydantic-ai",
        "with_pydantic_ai",
        dialects.by_transfer,
        dialects.as_worker_calls,
    ),
    DEEPAGENTS,
    # The add-on is of no use at the desk, and would only cost time there.
    Contender(
        "deepagents-quickjs",
        "deepagents",
        "with_quickjs",
        None,
        dialects.as_javascript,
        ("audit", "responses_audit"),
    ),
    Contender(
        "crewai",
        "crewai",
        "with_crewai",
        dialects.by_coworker,
        dialects.as_worker_calls,
        ("desk", "audit"),
    ),
    BY_HAND,
]
