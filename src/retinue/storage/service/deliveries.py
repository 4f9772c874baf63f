"""Results on their way to consumers. Each stays here until its consumer has accepted it."""

import time
from collections.abc import Sequence

from pydantic import BaseModel

from retinue.core.run import Run
from retinue.storage.rows import Execute
from retinue.storage.sql import SqlStore
from retinue.storage.store import readable

_TAKE = """
UPDATE deliveries SET taken = ? WHERE taken IS NULL AND id IN (
    SELECT id FROM deliveries WHERE consumer = ? AND taken IS NULL AND due <= ? ORDER BY due LIMIT ?
) RETURNING delivery
"""


class Delivery(BaseModel):
    id: str
    consumer: str
    time: float
    owner: str | None
    run: Run
    failures: int = 0


class Deliveries:
    def __init__(self, store: SqlStore) -> None:
        self._store = store

    async def add(self, deliveries: Sequence[Delivery]) -> None:
        await self._store.transact(lambda execute: add_deliveries(execute, deliveries))

    async def take(self, server: str, consumer: str, most: int) -> list[Delivery]:
        stored = await self._store.query(_TAKE, server, consumer, time.time(), most)
        return sorted(readable(Delivery, stored), key=lambda taken: taken.time)

    async def finish(self, delivery: Delivery) -> None:
        await self._store.query("DELETE FROM deliveries WHERE id = ?", delivery.id)

    async def postpone(self, delivery: Delivery, seconds: float) -> None:
        failed = delivery.model_copy(update={"failures": delivery.failures + 1}).model_dump_json()
        update = "UPDATE deliveries SET taken = NULL, due = ?, delivery = ? WHERE id = ?"
        await self._store.query(update, time.time() + seconds, failed, delivery.id)


def add_deliveries(execute: Execute, deliveries: Sequence[Delivery]) -> None:
    for delivery in deliveries:
        execute(
            "INSERT INTO deliveries (id, consumer, due, delivery, owner, user_id) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            *(delivery.id, delivery.consumer, delivery.time, delivery.model_dump_json()),
            *(delivery.owner or "", delivery.run.user or ""),
        )
