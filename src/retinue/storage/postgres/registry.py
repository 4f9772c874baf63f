"""The agents that workers have brought to a cluster, and which of them have a worker now.

A worker holds a shared lock for each name that it serves, and PostgreSQL lets go of those when the
worker's connection ends.
"""

import uuid
from collections.abc import Collection, Iterable, Mapping

from retinue.core.names import name_key
from retinue.storage.postgres.store import PostgresStore
from retinue.storage.rows import Execute, lock_key

_LOCKS = """
SELECT objid::bigint FROM pg_locks
WHERE locktype = 'advisory' AND objsubid = 2 AND classid::bigint = ?
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
# From PostgreSQL 14 on, this also ends the connection of a worker that has stalled.
_LAPSE = "SELECT set_config(name, ?, false) FROM pg_settings WHERE name = 'idle_session_timeout'"
_SAVE_CARD = """
INSERT INTO agents VALUES (?, ?, ?) ON CONFLICT (cluster, name) DO UPDATE SET card = excluded.card
"""


class Registry:
    def __init__(self, store: PostgresStore, cluster: str) -> None:
        self._store, self._cluster = store, cluster
        self._id: str | None = None
        self._connection_holding: int | None = None

    async def id(self) -> str:
        """Return an id for this cluster of this database, so that several can share a Temporal."""

        def find(execute: Execute) -> list[str]:
            insert = "INSERT INTO clusters VALUES (?, ?) ON CONFLICT DO NOTHING"
            execute(insert, self._cluster, uuid.uuid4().hex[:8])
            return execute("SELECT id FROM clusters WHERE name = ?", self._cluster)

        self._id = self._id or (await self._store.transact(find))[0]
        return self._id

    async def enrol(self, cards: Mapping[str, str], services: Collection[str]) -> None:
        """Say that this process serves these names. It lapses unless it is said every 10 s."""

        def hold(execute: Execute) -> int:
            connection: int = execute("SELECT pg_backend_pid()")[0]
            if connection != self._connection_holding:
                execute(_LAPSE, "10s")
                for name, card in sorted(cards.items()):
                    execute(_SAVE_CARD, self._cluster, name, card)
                execute(
                    "SELECT pg_advisory_lock_shared(?, key) FROM unnest(?::int[]) AS key",
                    _key(self._cluster),
                    [_key(name) for name in services],
                )
            return connection

        self._connection_holding = await self._store.transact(hold)

    async def withdraw(self, services: Collection[str]) -> None:
        unlock = "SELECT pg_advisory_unlock_shared(?, key) FROM unnest(?::int[]) AS key"
        keys = [_key(name) for name in services]
        await self._store.query(unlock, _key(self._cluster), keys)
        await self._store.query(_LAPSE, "0")
        self._connection_holding = None

    async def served(self, names: Iterable[str]) -> set[str]:
        held = set(await self._store.query(_LOCKS, _key(self._cluster)))
        return {name for name in names if _key(name) in held}

    async def versions(self) -> dict[str, str]:
        """A digest of each agent's card, by name."""
        query = "SELECT ARRAY[name, md5(card)] FROM agents WHERE cluster = ? ORDER BY name"
        return dict(await self._store.query(query, self._cluster))

    async def cards(self, names: Iterable[str]) -> list[str]:
        query = "SELECT card FROM agents WHERE cluster = ? AND name = ANY(?) ORDER BY name"
        return await self._store.transact(lambda run: run(query, self._cluster, list(names)))


def _key(name: str) -> int:
    return lock_key(name_key(name)) % 2**31
