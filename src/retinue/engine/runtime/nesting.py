"""What a team that works as a specialist of another takes from the outer run."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from retinue.core.record import RunRecord
from retinue.engine.runtime.step import Step


@dataclass
class Outer:
    """The outer run's task, for one turn of its graph."""

    step: Step
    deps: Any
    earlier: list[tuple[str, str]]
    """The teams that began a run in an earlier attempt at this turn, each with the run's id."""
    position: Callable[[], int]
    """Gives how much the graph has saved so far."""
    first_at: int = 0
    """How much the graph had saved when the first of the `records` was opened."""
    begun: list[tuple[str, str]] = field(default_factory=list)
    """The teams that began a run in this attempt, each with the run's id."""
    records: list[RunRecord] = field(default_factory=list)
    """Every inner run that this attempt began or carried on."""

    def note_opened(self, record: RunRecord) -> None:
        self.first_at = self.first_at if self.records else self.position()
        self.records.append(record)

    def run_id(self, team: str, new: str) -> str:
        """The run that the team began in an earlier attempt, so that it repeats nothing of it."""
        entry = next((each for each in self.earlier if each[0] == team), (team, new))
        if entry in self.earlier:
            self.earlier.remove(entry)
        self.begun.append(entry)
        return entry[1]


# Unlike the config, this also reaches a team that a node invokes with a config of its own.
current_outer: ContextVar[Outer | None] = ContextVar("retinue_outer", default=None)
