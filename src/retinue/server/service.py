"""What a server does for an owner, whatever the protocol. Without tokens, the owner is None."""

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from retinue.core.errors import ConfigError, InputError, StoreError
from retinue.core.events import Event
from retinue.core.order import Order
from retinue.core.run import Run, RunSummary
from retinue.engine.runs.inputs import checked_limits
from retinue.engine.runs.runner import Runner
from retinue.engine.runs.user_answers import read_answers
from retinue.server.bodies import Answers, Recurrence, Resumption, Submission
from retinue.server.chores import Chore
from retinue.server.consumers import Consumer
from retinue.server.dispatcher import Dispatcher
from retinue.server.errors import Conflict, Overloaded, Unavailable
from retinue.server.followers import Followers
from retinue.server.jobs import RESUMABLE, as_given, check_within
from retinue.server.metrics import Metrics
from retinue.server.names import id_from, random_id
from retinue.server.outbox import Outbox
from retinue.server.presence import Presence
from retinue.server.reading import Reading
from retinue.server.scheduler import Scheduler
from retinue.server.settings import ServerSettings
from retinue.server.uploading import Uploading
from retinue.storage.service.queue import Job, Queue, QueueFull, Receipt
from retinue.storage.sql import SqlStore
from retinue.team import Team

MAX_DELAY_SECONDS = 366 * 24 * 3600

_CANCEL_SECONDS = 15
_LAST_DELIVERIES_SECONDS = 2


class Service:
    def __init__(
        self,
        team: Team,
        settings: ServerSettings,
        owners: Sequence[str | None],
        consumers: Mapping[str, Consumer],
    ) -> None:
        if not isinstance(store := team._runner.store, SqlStore):
            raise ConfigError(
                "A server must keep its runs, and this team has them in memory. "
                'Give it a store, as in Team(..., store="runs.sqlite").'
            )
        self.team, self.store, self.settings, self.owners = team, store, settings, owners
        self.name = random_id()
        """What marks the jobs and deliveries that this server has taken."""
        self.state = "new"
        """Then "serving", "draining" and "stopped"."""
        self.hurried = False
        """Set it, from any thread, to cut a drain short."""
        self.queue, self.followers, self.metrics = Queue(store), Followers(), Metrics()
        self.uploads = Uploading(store, settings.upload_mb * 1024**2)
        self.reading, self.scheduler = Reading(self), Scheduler(self)
        self.dispatcher = Dispatcher(self, settings.concurrency)
        self.outbox = Outbox(self, consumers)
        self._presence, self._tidying = Presence(store, self.name), Chore(self._tidy, 3600)
        self._turns = WeakValueDictionary[str, asyncio.Lock]()

    @property
    def runner(self) -> Runner:
        return self.team._runner  # `team.add` replaces it

    async def start(self) -> None:
        if self.state != "new":
            raise ConfigError("A server starts once. Make a new one from the same team.")
        await self.runner.prepare()
        await self._presence.arrive()
        for chore in (
            self.dispatcher.chore,
            self.outbox.chore,
            self.scheduler.chore,
            self._tidying,
        ):
            chore.start()
        self.state = "serving"

    async def stop(self) -> None:
        self.state = "draining"
        await self.scheduler.chore.stop()
        await self._tidying.stop()
        await self.dispatcher.drain(self.settings.drain)
        self.followers.dismiss()
        with suppress(StoreError):  # then the next start tidies up, as after a crash
            await self.outbox.stop(_LAST_DELIVERIES_SECONDS)
        with suppress(StoreError):
            await self._presence.leave()
        self.state = "stopped"

    async def submit(self, owner: str | None, wanted: Submission, key: str | None = None) -> Run:
        """Queue a run. With a key, the same submission again gives the same run."""
        id = random_id() if key is None else id_from("run", owner, key)
        receipt = _receipt(key, id, wanted)
        if not await self._repeats(receipt):
            order = await self.order(owner, id, wanted)
            if wanted.files:
                files = await self.uploads.files(owner, wanted.files)
                order = order.model_copy(update={"files": files})
            job = Job.to_start(
                order, priority=wanted.priority, due=_due(wanted), tokens=wanted.tokens
            )
            if await self._accept(job, receipt):
                if wanted.files:
                    await self.uploads.mark_used(wanted.files)
                return self.runner.queued(order)
        return await self.get(owner, id)

    async def order(self, owner: str | None, id: str, wanted: Submission | Recurrence) -> Order:
        given = {name: getattr(wanted, name) for name in ("thread", "user", "context")}
        limits = self._limits(wanted.limits)
        return await self.runner.order(wanted.request, id=id, owner=owner, limits=limits, **given)

    async def get(self, owner: str | None, id: str, wait: float = 0) -> Run:
        """The run, once it rests or after `wait` seconds."""
        return await self.reading.wait(owner, id, wait)

    async def runs(
        self,
        owner: str | None,
        *,
        thread: str | None = None,
        status: str | None = None,
        before: float | None = None,
        last: int = 100,
    ) -> list[RunSummary]:
        """The latest, oldest first."""
        return await self.reading.latest(owner, thread, status, before, last)

    async def events(
        self, owner: str | None, id: str, after: int = 0
    ) -> AsyncGenerator[Event | None, None] | None:
        """The events past `after` until the run rests, with a None for each quiet spell.

        None in place of a stream if the run rests and has no more.
        """
        now = await self.reading.standing(owner, id)
        if after > len(now.journal):
            raise InputError(f"Run {id} has {len(now.journal)} events, so none has the id {after}.")
        spent = after == len(now.journal) and now.run.status not in ("queued", "running")
        return None if spent else self.reading.events(id, after)

    async def answer(
        self, owner: str | None, id: str, given: Answers, key: str | None = None
    ) -> Run:
        """Queue answers to any of the run's open questions."""
        receipt = _receipt(key, id_from("answers", owner, id, key), given)
        async with self._turns.setdefault(id, asyncio.Lock()):  # a question takes one answer
            run = await self.get(owner, id)
            if await self._repeats(receipt):
                return run
            if not run.questions:
                raise Conflict(f"Run {id} is {run.status}, and has no open question.")
            redactor = self.runner.roster.redactor()
            checked = read_answers(run.questions, given.answers)
            answers = {each.question: as_given(redactor.scrub(each)) for each in checked}
            await self._accept(_next_job(owner, run, given, answers=answers), receipt)
        return await self.get(owner, id)

    async def has_answers(self, owner: str | None, id: str, key: str) -> bool:
        """Whether answers with this key were accepted for the run."""
        return await self.queue.receipt(id_from("answers", owner, id, key)) is not None

    async def resume(self, owner: str | None, id: str, wanted: Resumption) -> Run:
        """Queue a run that failed, stopped or was cancelled. Any other is left as it is."""
        limits = self._limits(wanted.limits)
        async with self._turns.setdefault(id, asyncio.Lock()):
            now = await self.reading.standing(owner, id)
            if now.run.status in RESUMABLE or (now.run.status == "running" and not now.jobs):
                job = _next_job(owner, now.run, wanted, resume_at=len(now.journal), limits=limits)
                await self._accept(job, None)
        return await self.get(owner, id)

    async def cancel(self, owner: str | None, id: str) -> Run:
        """Returns once the run has stopped, and none of its jobs can start it again."""
        async with self._turns.setdefault(id, asyncio.Lock()):
            now, give_up = (
                await self.reading.standing(owner, id),
                time.monotonic() + _CANCEL_SECONDS,
            )
            order = next((job.order for job in now.jobs if job.order), None)
            while True:
                run = await (self.runner.cancel_order(order) if order else self.runner.cancel(id))
                if await self.queue.withdraw(id, self.outbox.news(owner, run)):
                    break
                if time.monotonic() > give_up:
                    raise Unavailable(
                        f"The server that holds run {id} does not respond. Try again."
                    )
                await asyncio.sleep(0.05)
            if not now.jobs and now.run.status != run.status:
                await self.outbox.announce(owner, run)
        self.followers.nudge(id)
        self.dispatcher.chore.wake()
        return await self.get(owner, id)

    def check_serving(self) -> None:
        if self.state != "serving":
            raise Unavailable("The server is shutting down. Try again in a moment.")

    async def _accept(self, job: Job, receipt: Receipt | None) -> bool:
        """False if a request with the same key came first."""
        self.check_serving()
        most = None if job.answers else self.settings.queue  # answers finish what was admitted
        try:
            earlier = await self.queue.add(job, most, receipt)
        except QueueFull:
            self.metrics.refused.inc()
            raise Overloaded(
                f"The queue is full: {most:,} of your runs wait already. Try again later."
            ) from None
        self.dispatcher.chore.wake()
        return not _is_repeat(receipt, earlier)

    async def _repeats(self, receipt: Receipt | None) -> bool:
        return bool(receipt and _is_repeat(receipt, await self.queue.receipt(receipt.key)))

    def _limits(self, given: Mapping[str, Any]) -> dict[str, Any]:
        limits = checked_limits(self.runner.roster, given)
        check_within(limits, self.runner.roster.settings.limits)
        return limits

    async def _tidy(self) -> None:
        await self.uploads.expire()
        await self.queue.drop_receipts_of_deleted_runs()


def _receipt(key: str | None, name: str, body: Submission | Answers) -> Receipt | None:
    if key is None:
        return None
    return Receipt(key=name, digest=id_from(body.model_dump(exclude_defaults=True)))


def _is_repeat(receipt: Receipt | None, earlier: Receipt | None) -> bool:
    if earlier and earlier != receipt:
        raise Conflict("That idempotency key was used for another request. Pick a new key.")
    return earlier is not None


def _due(wanted: Submission) -> float:
    now = time.time()
    due = max(now, wanted.at.timestamp()) if wanted.at else now
    if due > now + MAX_DELAY_SECONDS:
        raise InputError("A run can start at most a year from now. Give an earlier time.")
    return due


def _next_job(owner: str | None, run: Run, wanted: Answers | Resumption, **what: Any) -> Job:
    how = wanted.model_dump(include={"priority", "tokens"})
    return Job(run=run.id, owner=owner, thread=run.thread, **how, **what)
