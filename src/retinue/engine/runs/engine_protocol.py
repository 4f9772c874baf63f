"""What a runner needs from whatever does the work: `InProcess`, or the cluster's `OnWorkers`."""

from typing import Protocol

from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.engine.runtime.session import Session
from retinue.engine.wiring.roster import Roster
from retinue.storage.journal import Journal
from retinue.storage.store import Store


class Engine(Protocol):
    roster: Roster
    store: Store
    works_elsewhere: bool
    """Whether other processes do the tasks. They may have other agents, and outlive a crash."""

    async def prepare(self) -> None:
        """Do the slow set-up. A missing key, extra or service is found here, before a run."""

    async def roster_for(self, record: RunRecord | None) -> Roster:
        """Who can work on this run, or on a new one."""

    def journal(self, record: RunRecord) -> Journal: ...

    def take_on(self, session: Session, task: TaskRecord) -> None:
        """Start a task that was added to a run at work."""

    async def call_off(self, record: RunRecord) -> None:
        """Clear away what a cancelled run has left elsewhere."""

    async def work(self, session: Session) -> None:
        """Advance the run until nothing is due."""
