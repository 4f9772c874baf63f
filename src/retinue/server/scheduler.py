"""Cron schedules: checking them, and queueing a run whenever one is due."""

import logging
import re
import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from retinue.core.errors import Conflict, InputError, choices
from retinue.core.order import Order
from retinue.server.backend import Backend
from retinue.server.bodies import Recurrence
from retinue.server.chores import Chore
from retinue.server.dispatcher import Dispatcher
from retinue.server.errors import NotFound
from retinue.server.names import id_from
from retinue.storage.service.queue import Job
from retinue.storage.service.schedules import Schedule, Schedules

logger = logging.getLogger("retinue")

MAX_SCHEDULES = 1_000

_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * SUN",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_zones = cache(available_timezones)


def next_time(cron: str, timezone: str, after: float) -> datetime:
    """The first match after a moment. When the clocks change, it does as Debian's cron does."""
    if timezone not in _zones():
        raise InputError(f"{timezone!r} is no time zone. {choices(timezone, _zones(), 5)}")
    if (nickname := cron.strip().lower()).startswith("@") and nickname not in _NICKNAMES:
        raise InputError(f"{cron!r} is no cron expression. {choices(nickname, _NICKNAMES)}")
    try:
        times = CronSim(
            _NICKNAMES.get(nickname, cron), datetime.fromtimestamp(after, ZoneInfo(timezone))
        )
        # In an hour that comes twice, a match may lie in its first pass.
        return next(match for match in times if match.timestamp() > after)
    except StopIteration:
        raise InputError(f"The cron expression {cron!r} never matches.") from None
    except (CronSimError, ValueError) as error:
        raise InputError(
            f"{cron!r} is no cron expression: {str(error).lower()}. Write minute, hour, "
            'day of the month, month and weekday, as in "0 9 * * MON-FRI".'
        ) from None


MakeOrder = Callable[[str | None, str, Recurrence], Awaitable[Order]]
"""Takes an owner, a run's id and a schedule's request."""


class ScheduleRunner:
    def __init__(self, backend: Backend, dispatcher: Dispatcher, order: MakeOrder) -> None:
        self._backend, self._schedules = backend, Schedules(backend.store)
        self._dispatcher, self._order = dispatcher, order
        self._broken: set[tuple[str | None, str]] = set()
        self.chore = Chore(self._fire_what_is_due, 0.5)

    async def put(self, owner: str | None, name: str, wanted: Recurrence) -> Schedule:
        if not _NAME.fullmatch(name):
            raise InputError(
                f"{name[:80]!r} cannot name a schedule. Use up to 64 letters, digits and . _ -"
            )
        order = await self._order(owner, id_from(name), wanted)
        if order.stop:
            raise InputError(f"That request cannot be scheduled, since {order.stop.reason}")
        if wanted.thread is not None:
            await self._backend.store.check_thread(order.identity, order.thread)
        schedule = Schedule(
            name=name,
            next=next_time(wanted.cron, wanted.timezone, time.time()),
            thread=None if wanted.thread is None else order.thread,
            **wanted.model_dump(include={"cron", "timezone", "priority"}),
            **order.model_dump(include={"request", "user", "context", "limits"}),
        )
        if stored := await self._schedules.put(owner, schedule, MAX_SCHEDULES):
            return stored
        raise Conflict(f"You have {MAX_SCHEDULES:,} schedules, which is the limit. Delete one.")

    async def all(self, owner: str | None) -> list[Schedule]:
        return await self._schedules.of(owner)

    async def get(self, owner: str | None, name: str) -> Schedule:
        named = {schedule.name: schedule for schedule in await self.all(owner)}
        if name not in named:
            raise NotFound(f"There is no schedule {name[:80]!r}. {choices(name[:80], named)}")
        return named[name]

    async def delete(self, owner: str | None, name: str) -> Schedule:
        try:
            return await self.get(owner, name)
        finally:
            if _NAME.fullmatch(name):  # also one that cannot be read
                await self._schedules.delete(owner, name)

    async def _fire_what_is_due(self) -> None:
        now = time.time()
        for owner, schedule in await self._schedules.due(self._backend.owners, now):
            try:
                await self._fire(owner, schedule, now)
            except ValueError as error:  # one bad schedule must not stop the others
                if (owner, schedule.name) not in self._broken:
                    logger.error("The schedule %s cannot run: %s", schedule.name, error)
                self._broken.add((owner, schedule.name))

    async def _fire(self, owner: str | None, schedule: Schedule, now: float) -> None:
        id = id_from("schedule", owner, schedule.name, schedule.next.timestamp())
        given = {name: getattr(schedule, name) for name in ("user", "context", "limits")}
        order = Order(
            id=id, owner=owner, thread=schedule.thread or id, request=schedule.request, **given
        )
        # Counting on from now makes one run stand for all the times that were missed.
        following = next_time(schedule.cron, schedule.timezone, now)
        await self._schedules.fire(
            schedule, Job.to_start(order, priority=schedule.priority), following
        )
        self._dispatcher.chore.wake()
