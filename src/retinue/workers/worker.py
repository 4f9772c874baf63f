"""Serving agents' queues."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

from temporalio import worker as temporal

from retinue.cluster.cards import cards_of
from retinue.cluster.due import ANY_WORKER, queue_of
from retinue.cluster.membership import Membership
from retinue.cluster.workflows import RunWorkflow, SubtaskWorkflow
from retinue.core.errors import ConfigError, StoreError, choices
from retinue.core.names import SUPERVISOR, name_key
from retinue.core.threads import in_thread
from retinue.engine.wiring.roster import Roster
from retinue.storage.journal import Listener
from retinue.storage.store import Store
from retinue.workers.activities import Activities
from retinue.workers.sessions import Sessions

_SECOND = timedelta(seconds=1)
_ENROL_EVERY_SECONDS = 1
# Each poll that a stalled worker has open can swallow one more attempt at a task.
_POLLS = 2


def chosen(roster: Roster, names: Sequence[str] | None) -> list[str]:
    """The agents that these names stand for; all of the team's by default."""
    agents: list[str] = []
    for written in names or roster.everyone:
        if not (name := roster.by_key.get(name_key(written))):
            known = choices(written, roster.everyone)
            raise ConfigError(f"The team has no agent named {written!r}. {known}")
        agents += roster.pools.get(name, [name])
    return list(dict.fromkeys(agents))


@asynccontextmanager
async def working(
    roster: Roster,
    store: Store,
    agents: Sequence[str],
    *,
    slots: int,
    drain: float,
    on_event: Listener | None = None,
) -> AsyncIterator[None]:
    """Serve these agents inside. On leaving, steps under way get `drain` seconds to end."""
    membership = Membership(store, roster.settings.orchestration.cluster)
    registry, members = membership.registry, [roster.members[name] for name in agents]
    client, cluster = await membership.temporal(), await registry.id()
    for connection in {m: None for one in members if not one.is_external for m in one.models}:
        await connection.client()
    services = {ANY_WORKER, *agents, *(m.agent.pool for m in members if m.agent.pool)}
    if "add_agent" in roster.members[SUPERVISOR].actions:
        services.add(roster.supervisor_key)
    cards = {card.name: card.model_dump_json() for card in cards_of(roster, agents)}
    sessions = Sessions(roster, membership.store, services, on_event)
    activities = Activities(sessions, services, cluster, membership.name)
    workflows: dict[str, Any] = {
        "workflows": [RunWorkflow, SubtaskWorkflow],
        "workflow_runner": temporal.UnsandboxedWorkflowRunner(),
        "max_concurrent_workflow_task_polls": 2 * _POLLS,
        "sticky_queue_schedule_to_start_timeout": _SECOND,
    }
    pollers = [
        temporal.Worker(
            client,
            task_queue=queue_of(cluster, service),
            activities=[activities.advance, activities.survey],
            identity=membership.name,
            max_concurrent_activities=slots,
            max_concurrent_activity_task_polls=_POLLS,
            max_heartbeat_throttle_interval=_SECOND,
            graceful_shutdown_timeout=timedelta(seconds=drain),
            **(workflows if service == ANY_WORKER else {}),
        )
        for service in services
    ]

    async def stay_enrolled() -> None:
        while True:
            await asyncio.sleep(_ENROL_EVERY_SECONDS)
            sessions.forget_idle()
            with suppress(StoreError):  # its tasks report that, and are tried again
                await registry.enrol(cards, services)

    async def drop_stale_copies() -> None:
        while True:
            with suppress(StoreError):
                await in_thread(store.blobs.drop_stale_copies)
            await asyncio.sleep(60)

    async def withdraw() -> None:
        with suppress(StoreError):
            await registry.withdraw(services)

    async with AsyncExitStack() as stack:
        await registry.enrol(cards, services)
        stack.push_async_callback(withdraw)
        stack.push_async_callback(activities.close)
        group = await stack.enter_async_context(asyncio.TaskGroup())
        for poller in pollers:
            group.create_task(poller.run())
        for chore in (stay_enrolled, drop_stale_copies):
            stack.callback(group.create_task(chore()).cancel)
        stack.push_async_callback(lambda: asyncio.gather(*(p.shutdown() for p in pollers)))
        yield
