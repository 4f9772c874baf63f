"""The runner for `engine: temporal`. The supervisor works here, and specialists on workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from retinue.cluster.cards import Card, charter_of, joined
from retinue.cluster.membership import Membership
from retinue.core.agent import Agent
from retinue.core.names import SUPERVISOR, name_key
from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread
from retinue.engine.roster import Roster
from retinue.engine.runner import Runner
from retinue.engine.session import Session
from retinue.storage.journal import Journal
from retinue.tracing.spans import prepare_spans

_ROSTERS_KEPT = 4


@dataclass
class ClusterRunner(Runner):
    outlives_its_process = True

    @cached_property
    def membership(self) -> Membership:
        """Made late, since the command line gives a team its store after it is built."""
        return Membership(self.store, self.roster.settings.orchestration.cluster)

    async def prepare(self) -> None:
        await self.membership.temporal()
        for connection in self.roster.members[SUPERVISOR].models:
            await connection.client()
        await prepare_spans(self.roster.settings.tracing)

    async def agents(self) -> Sequence[Agent]:
        return (await self.roster_for(None)).settings.agents

    async def roster_for(self, record: RunRecord | None) -> Roster:
        """With the agents that live workers have brought, and any that the run has work for."""
        registry, own = self.membership.registry, self.roster.by_key
        others = {n: v for n, v in (await registry.versions()).items() if name_key(n) not in own}
        if not others:
            return self.roster
        wanted = await registry.served(others)
        if record:
            wanted |= {record.founder(task.agent) for task in record.tasks.values()}
        versions = tuple((name, others[name]) for name in others if name in wanted)
        if versions and versions not in self._rosters:
            cards = map(Card.model_validate_json, await registry.cards(dict(versions)))
            roster = await in_thread(joined, self.roster, cards)
            self._rosters.setdefault(versions, roster)
            for stale in list(self._rosters)[:-_ROSTERS_KEPT]:
                del self._rosters[stale]
        return self._rosters[versions] if versions else self.roster

    def journal(self, record: RunRecord) -> Journal:
        return self.store.shared_journal(record, self.roster.redactor())

    def take_on(self, session: Session, task: TaskRecord) -> None:
        """The overseer finds it in the journal."""

    async def work(self, session: Session) -> None:
        from retinue.cluster.overseer import Overseer

        topics = tuple(session.roster.subscribed_topics())
        charter = await in_thread(self._publish_charter, session.roster, topics)
        await Overseer(session, self.membership, charter).see_through()

    @cached_property
    def _rosters(self) -> dict[tuple[tuple[str, str], ...], Roster]:
        return {}

    @cached_property
    def _publish_charter(self) -> Callable[[Roster, tuple[str, ...]], str]:
        @lru_cache(_ROSTERS_KEPT)
        def publish(roster: Roster, topics: tuple[str, ...]) -> str:
            return self.store.blobs.put(charter_of(roster).model_dump_json().encode())[0]

        return publish
