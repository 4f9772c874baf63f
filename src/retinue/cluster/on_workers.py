"""`engine: temporal`: the supervisor works in this process, and specialists on workers."""

from functools import cached_property, lru_cache

from retinue.cluster.cards import Card, charter_of, joined
from retinue.cluster.membership import Membership
from retinue.core.errors import StoreError
from retinue.core.names import SUPERVISOR, name_key
from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread
from retinue.engine.runtime.session import Session
from retinue.engine.wiring.roster import Roster
from retinue.storage.journal import Journal
from retinue.storage.store import Store

_ROSTERS_KEPT = 4


class OnWorkers:
    works_elsewhere = True

    def __init__(self, roster: Roster, store: Store) -> None:
        self.roster, self.store = roster, store
        self._rosters: dict[tuple[tuple[str, str], ...], Roster] = {}
        self._published = lru_cache(_ROSTERS_KEPT)(self._publish)

    @cached_property
    def _membership(self) -> Membership:
        """Made late, since the command line gives a team its store after it is built."""
        return Membership(self.store, self.roster.settings.orchestration.cluster)

    async def prepare(self) -> None:
        await self._membership.temporal()
        for connection in self.roster.members[SUPERVISOR].models:
            await connection.client()

    async def ping_temporal(self) -> None:
        """Raise unless Temporal answers now."""
        from temporalio.api.workflowservice.v1 import GetSystemInfoRequest

        client = await self._membership.temporal()
        await client.workflow_service.get_system_info(GetSystemInfoRequest())

    async def roster_for(self, record: RunRecord | None) -> Roster:
        """With the agents that live workers have brought, and any that the run has had work for."""
        registry, own = self._membership.registry, self.roster.by_key
        others = {n: v for n, v in (await registry.versions()).items() if name_key(n) not in own}
        wanted = await registry.served(others) if others else set()
        if record:
            wanted |= {record.declared_agent(task.agent) for task in record.tasks.values()}
        if not (versions := tuple((name, others[name]) for name in others if name in wanted)):
            return self.roster
        if not (roster := self._rosters.get(versions)):
            cards = [*map(Card.model_validate_json, await registry.cards(dict(versions)))]
            roster = await in_thread(joined, self.roster, cards)
            self._rosters = dict([*self._rosters.items(), (versions, roster)][-_ROSTERS_KEPT:])
        return roster

    def journal(self, record: RunRecord) -> Journal:
        return self.store.shared_journal(record, self.roster.redactor())

    def take_on(self, session: Session, task: TaskRecord) -> None:
        """The coordinator finds it in the journal."""

    async def call_off(self, record: RunRecord) -> None:
        from retinue.cluster.coordinator import close_workflow

        await close_workflow(self._membership, record)

    async def work(self, session: Session) -> None:
        from retinue.cluster.coordinator import Coordinator

        topics = tuple(session.view.roster.subscribed_topics())
        coordinator = None
        try:
            charter = await in_thread(self._published, session.view.roster, topics)
            coordinator = Coordinator(session, self._membership, charter)
            await coordinator.see_through()
        except StoreError:
            # As after a crash, the workers go on, and a server takes the run up again.
            session.scheduler.suspended = True
            raise
        finally:
            if coordinator and not session.scheduler.suspended:
                await coordinator.end_workflow()

    def _publish(self, roster: Roster, topics: tuple[str, ...]) -> str:
        return self.store.blobs.put(charter_of(roster, topics).model_dump_json().encode())[0]
