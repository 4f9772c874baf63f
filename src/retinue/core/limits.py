"""What bounds a run, and the sizes past which input is refused."""

from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from retinue.core.units import Duration
from retinue.core.validation import settings

MAX_REQUEST_CHARS = 200_000
MAX_ARGUMENT_CHARS = 2_000_000
MAX_RESULT_CHARS = 50_000_000
MAX_CALLS_PER_TURN = 2_000
MAX_PLAN_SUBTASKS = 20_000
MAX_ATTACHMENT_BYTES = 2 * 1024**3
MAX_NESTING = 40

DEFAULT_TIMEOUT_SECONDS = 600


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"needs a number, not {value}")
    return value


Count = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0)]
Positive = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=1)]


@settings
class Limits:
    """One budget for a run's whole tree. Only `turns` counts per task."""

    _: KW_ONLY
    model_calls: Count = 500
    tokens: Count = 5_000_000
    cost: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """In US dollars."""
    depth: Count = 6
    subtasks: Count = 200
    agents: Count = 2_000
    """Agents created at run time."""
    turns: Positive = 25
    deadline: Duration = None
    """Time on the clock, less the time spent paused."""


@settings
class Orchestration:
    _: KW_ONLY
    engine: Literal["langchain", "langgraph"] = "langgraph"
    max_agents: Positive = 16
    timeout: Duration = DEFAULT_TIMEOUT_SECONDS
    retry_policy: Literal["exponential_backoff", "none"] = "exponential_backoff"
