"""Delivering results until each consumer has accepted them. One that is down delays no other."""

import asyncio
import logging
import random
import time
from collections.abc import Mapping

from retinue.core.run import Run
from retinue.core.text import one_line
from retinue.server.backend import Backend
from retinue.server.chores import Chore, persistently
from retinue.server.consumers import Consumer
from retinue.server.names import random_id
from retinue.server.webhooks import EndpointGone, Undelivered
from retinue.storage.service.deliveries import Deliveries, Delivery

logger = logging.getLogger("retinue")

AT_ONCE_PER_CONSUMER = 8
TIMEOUT_SECONDS = 30
LONGEST_BACKOFF_SECONDS = 300
LONGEST_ASKED_SECONDS = 24 * 3600


class Outbox:
    def __init__(self, backend: Backend, consumers: Mapping[str, Consumer]) -> None:
        self._backend, self._consumers = backend, consumers
        self._deliveries = Deliveries(backend.store)
        self._under_way: dict[str, set[asyncio.Task[None]]] = {name: set() for name in consumers}
        self._gone: set[str] = set()
        self._left_alone_until = dict.fromkeys(consumers, 0.0)
        self.chore = Chore(self._send_what_is_due, 0.5)

    def news(self, owner: str | None, run: Run) -> list[Delivery]:
        now = time.time()
        return [
            Delivery(id=f"msg_{random_id()}", consumer=name, time=now, owner=owner, run=run)
            for name in self._consumers
            if name not in self._gone
        ]

    async def announce(self, owner: str | None, run: Run) -> None:
        await self._deliveries.add(self.news(owner, run))
        self.chore.wake()

    async def stop(self, seconds: float) -> None:
        """What is not delivered within the time goes out after the next start."""
        await self.chore.stop()
        await self._send_what_is_due()
        if under_way := set().union(*self._under_way.values()):
            await asyncio.wait(under_way, timeout=seconds)
        for task in under_way:
            task.cancel()

    async def _send_what_is_due(self) -> None:
        for name, under_way in self._under_way.items():
            if name in self._gone or time.monotonic() < self._left_alone_until[name]:
                continue
            if free := AT_ONCE_PER_CONSUMER - len(under_way):
                for delivery in await self._deliveries.take(self._backend.name, name, free):
                    task = asyncio.create_task(self._deliver(delivery))
                    under_way.add(task)
                    task.add_done_callback(under_way.discard)
                    task.add_done_callback(lambda _: self.chore.wake())

    async def _deliver(self, delivery: Delivery) -> None:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self._consumers[delivery.consumer](delivery)
        except EndpointGone:
            logger.error(
                "%s answered 410 Gone, so it is sent nothing more until the server starts again.",
                delivery.consumer,
            )
            self._gone.add(delivery.consumer)
            self._backend.metrics.deliveries.labels("gone").inc()
            await persistently(lambda: self._deliveries.finish(delivery))
        except Exception as error:
            delay = backoff(delivery.failures)
            if isinstance(error, Undelivered) and error.pause is not None:
                delay = max(delay, min(error.pause, LONGEST_ASKED_SECONDS))
                until = max(self._left_alone_until[delivery.consumer], time.monotonic() + delay)
                self._left_alone_until[delivery.consumer] = until
            cause = str(error) if isinstance(error, Undelivered) else repr(error)
            logger.warning(
                "%s did not take run %s: %s. The next try is in %.0f s.",
                *(delivery.consumer, delivery.run.id),
                *(one_line(self._backend.runner.roster.redactor().text(cause), 300), delay),
            )
            self._backend.metrics.deliveries.labels("failed").inc()
            await persistently(lambda: self._deliveries.postpone(delivery, delay))
        else:
            self._backend.metrics.deliveries.labels("delivered").inc()
            await persistently(lambda: self._deliveries.finish(delivery))


def backoff(failures: int) -> float:
    return min(2.0 ** min(failures, 20), LONGEST_BACKOFF_SECONDS) * random.uniform(0.75, 1)
