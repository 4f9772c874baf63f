"""What a host's caller gives a run beside its state: dependencies and settings."""

from collections.abc import Mapping
from typing import Any

from retinue.core.settings import TeamSettings
from retinue.engine.runtime.nesting import current_outer

# A LangGraph server sets these. They are also what LangGraph makes `Runtime.server_info` of.
_OF_A_SERVER = ("assistant_id", "graph_id", "langgraph_auth_user")


def hosted_deps(
    settings: TeamSettings, configurable: Mapping[str, Any], context: Any, *, is_inherited: bool
) -> Any:
    """The graph's `context`, unless a server's client chose it, or the team makes its own.

    `is_inherited` says whether it was meant for a graph that the team is a part of.
    """
    if outer := current_outer.get():
        return None if settings.deps else outer.deps
    is_served = any(configurable.get(key) is not None for key in _OF_A_SERVER)
    return None if is_served or (is_inherited and settings.deps) else context


def callers_settings(configurable: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of `configurable` that are neither LangGraph's own nor Retinue's."""
    return {
        key: value
        for key, value in configurable.items()
        if not key.startswith(("__", "checkpoint_")) and key not in ("result_type", "caller")
    }
