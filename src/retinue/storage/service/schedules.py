"""Requests that a server submits again and again, and when each is next due."""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from retinue.core.errors import Conflict
from retinue.storage.rows import Execute
from retinue.storage.service.queue import Job, add_job
from retinue.storage.sql import SqlStore
from retinue.storage.store import readable

logger = logging.getLogger("retinue")

_PUT = """
INSERT INTO schedules (owner, user_id, name, due, schedule) VALUES (?, ?, ?, ?, ?)
ON CONFLICT (owner, name) DO UPDATE
SET user_id = excluded.user_id, due = excluded.due, schedule = excluded.schedule
"""


class Schedule(BaseModel):
    """A request that is submitted whenever its cron expression matches."""

    model_config = ConfigDict(frozen=True)

    name: str
    cron: str
    timezone: str
    request: str
    thread: str | None
    """The conversation that the schedule's runs share. None gives each a new one."""
    user: str | None
    context: dict[str, Any]
    limits: dict[str, Any]
    priority: int
    next: datetime
    last_run: str | None = None


class Schedules:
    def __init__(self, store: SqlStore) -> None:
        self._store = store

    async def put(self, owner: str | None, schedule: Schedule, most: int) -> Schedule | None:
        """Add or replace a schedule, and return it, or None if the owner has too many others."""

        def put(execute: Execute) -> Schedule | None:
            others = "SELECT count(*) FROM schedules WHERE owner = ? AND name <> ?"
            if execute(others, owner or "", schedule.name)[0] >= most:
                return None
            stored = schedule
            if old := _find(execute, owner, schedule.name):
                # Putting it again at each deployment must not lose a time that is just due.
                same_times = (old.cron, old.timezone) == (schedule.cron, schedule.timezone)
                kept = {"last_run": old.last_run, "next": old.next if same_times else schedule.next}
                stored = schedule.model_copy(update=kept)
            whose = owner or "", stored.user or ""
            execute(_PUT, *whose, stored.name, stored.next.timestamp(), stored.model_dump_json())
            return stored

        return await self._store.transact(put)

    async def of(self, owner: str | None) -> list[Schedule]:
        query = "SELECT schedule FROM schedules WHERE owner = ? ORDER BY name"
        stored = await self._store.query(query, owner or "")
        return readable(Schedule, stored)

    async def delete(self, owner: str | None, name: str) -> None:
        delete = "DELETE FROM schedules WHERE owner = ? AND name = ?"
        await self._store.query(delete, owner or "", name)

    async def due(
        self, owners: Sequence[str | None], now: float
    ) -> list[tuple[str | None, Schedule]]:
        def due(execute: Execute) -> list[tuple[str | None, Schedule]]:
            anyone = set(execute("SELECT DISTINCT owner FROM schedules WHERE due <= ?", now))
            query = "SELECT schedule FROM schedules WHERE owner = ? AND due <= ?"
            return [
                (owner, schedule)
                for owner in owners
                if (owner or "") in anyone
                for schedule in readable(Schedule, execute(query, owner or "", now))
            ]

        return await self._store.transact(due)

    async def fire(self, schedule: Schedule, job: Job, next: datetime) -> None:
        """Queue the job and move the schedule on: both or neither, and by one server only.

        While its last run is still queued or at work, it only moves on.
        """

        def fire(execute: Execute) -> None:
            overlaps = execute("SELECT 1 FROM queue WHERE run = ?", schedule.last_run)
            last_run = schedule.last_run if overlaps else job.run
            moved = schedule.model_copy(update={"next": next, "last_run": last_run})
            won = execute(
                "UPDATE schedules SET due = ?, schedule = ? "
                "WHERE owner = ? AND name = ? AND due = ? RETURNING 1",
                *(next.timestamp(), moved.model_dump_json()),
                *(job.owner or "", schedule.name, schedule.next.timestamp()),
            )
            if won and not overlaps:
                try:
                    add_job(execute, job)
                except Conflict as error:
                    logger.warning("The schedule %s was skipped. %s", schedule.name, error)

        await self._store.transact(fire)


def _find(execute: Execute, owner: str | None, name: str) -> Schedule | None:
    found = execute(
        "SELECT schedule FROM schedules WHERE owner = ? AND name = ?", owner or "", name
    )
    return next(iter(readable(Schedule, found)), None)
