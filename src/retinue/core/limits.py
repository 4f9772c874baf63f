"""What bounds a run, and the sizes past which input is refused."""

import os
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from retinue.core.errors import ConfigError, choices
from retinue.core.units import Duration
from retinue.core.validation import settings

MAX_REQUEST_CHARS = 200_000
MAX_CONTEXT_CHARS = 200_000
MAX_ARGUMENT_CHARS = 2_000_000
MAX_RESULT_CHARS = 50_000_000
MAX_PROGRESS_CHARS = 100_000
MAX_CALLS_PER_TURN = 2_000
MAX_PLAN_SUBTASKS = 20_000
MAX_ATTACHMENT_BYTES = 2 * 1024**3
MAX_NESTING = 40
MAX_DIGITS = 4_000
"""The most digits in an integer. Python and Pydantic read none of over 4,300."""


class _Unstated(float):
    """A default, as opposed to the same number given by the user."""


class _UnstatedCount(int):
    """A default count, as opposed to the same count given by the user."""


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"needs a number, not {value}")
    return value


def _from_a_second(seconds: float | None) -> float:
    if seconds is None or not 1 <= seconds <= 3600:
        raise ValueError("needs a time from 1 s to an hour")
    return seconds


Count = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0)]
Positive = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=1)]
EngineName = Literal["langchain", "langgraph", "temporal"]
RetryPolicy = Literal["exponential_backoff", "none"]


@settings
class Limits:
    """One budget for a run's whole tree. Only `turns` counts per task."""

    _: KW_ONLY
    model_calls: Count = _UnstatedCount(500)
    """The most calls of any model."""
    tokens: Count = _UnstatedCount(5_000_000)
    """The most tokens, read and written together."""
    cost: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """The most that the run may cost, in US dollars."""
    depth: Count = 6
    """How many levels of subtasks there may be."""
    subtasks: Count = _UnstatedCount(200)
    """The most subtasks, at all depths together."""
    agents: Count = 2_000
    """The most agents that may be created at run time."""
    turns: Positive = 25
    """The most model turns in one task."""
    deadline: Duration = None
    """The longest that the run may take on the clock, less the time spent paused."""


def limits_for_rows(limits: Limits, rows: int) -> dict[str, int]:
    """Grow the limits that were left at their defaults, so that each row still has a ceiling."""
    for_each = {"model_calls": limits.turns, "tokens": 250_000, "subtasks": 10}
    return {
        name: default + rows * more
        for name, more in for_each.items()
        if isinstance(default := getattr(limits, name), _UnstatedCount)
    }


@settings
class Orchestration:
    _: KW_ONLY
    engine: EngineName | None = None
    """With temporal, tasks run on workers, and else in this process. By default, RETINUE_ENGINE."""
    max_agents: Positive = 16
    """The most tasks of one run that are at work at once."""
    timeout: Duration = _Unstated(600)
    """How long one task may spend in model and tool calls."""
    retry_policy: RetryPolicy = "exponential_backoff"
    """Whether a model call that failed is tried again."""
    cluster: Annotated[str, Field(min_length=1, max_length=100)] = "default"
    """Teams and workers with the same store and the same name here work together."""
    worker_wait: Duration = 30
    """How long a task waits for its agent to have a worker, before it fails."""
    heartbeat: Annotated[Duration, AfterValidator(_from_a_second)] = 1
    """How often a worker tells Temporal that it is at work. Five missed mean that it is lost."""

    def timeout_for(self, *, embedded: bool) -> float | None:
        """Return a task's timeout. The embedded model is too slow to be given a default."""
        return None if embedded and isinstance(self.timeout, _Unstated) else self.timeout

    def on_workers(self) -> bool:
        engine = self.engine or os.environ.get("RETINUE_ENGINE", "").strip() or "langgraph"
        if engine not in (names := get_args(EngineName)):
            raise ConfigError(f"RETINUE_ENGINE is {engine!r}. {choices(engine, names)}")
        return engine == "temporal"
