"""What a server does for an owner, whatever the protocol. Without tokens, the owner is None."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel

from retinue.core.errors import ConfigError, Conflict, InputError, StoreError
from retinue.core.events import Event
from retinue.core.identity import Forgotten
from retinue.core.order import Order
from retinue.core.plan import Subtask
from retinue.core.record import RunRecord
from retinue.core.run import Run, RunSummary, Task
from retinue.core.threads import in_thread
from retinue.engine.next_request import reply_to
from retinue.engine.runs.forgetting import forget
from retinue.engine.runs.steering import Steering
from retinue.engine.runtime.agents import RunAgents
from retinue.engine.user_answers import check_edits, read_answers
from retinue.server.approvers import SETTING, Approvers
from retinue.server.backend import Backend
from retinue.server.bodies import (
    AddedTask,
    Answers,
    ChatSubmission,
    MapSubmission,
    Recurrence,
    Resumption,
    Submission,
    UserMessage,
)
from retinue.server.chores import Chore
from retinue.server.consumers import Consumer
from retinue.server.dispatcher import Dispatcher
from retinue.server.errors import Forbidden, Overloaded, Unavailable
from retinue.server.folds import Standing
from retinue.server.jobs import check_resumable, check_unanswered, for_approver
from retinue.server.listings import Listings
from retinue.server.names import id_from, random_id
from retinue.server.orders import allowed_limits, map_order
from retinue.server.outbox import Outbox
from retinue.server.presence import Presence
from retinue.server.readiness import Readiness
from retinue.server.reading import Reading, no_such_run
from retinue.server.scheduler import ScheduleRunner
from retinue.server.settings import ServerSettings
from retinue.server.uploading import Uploading
from retinue.server.viewing import Viewing
from retinue.storage.service.allowances import OverAllowance
from retinue.storage.service.queue import Check, Job, QueueFull, Receipt
from retinue.storage.stored_runs import thread_of
from retinue.team import Team

T = TypeVar("T")

MAX_DELAY_SECONDS = 366 * 24 * 3600

_CANCEL_SECONDS = 15
_START_SECONDS = 3
_LAST_DELIVERIES_SECONDS = 2


class Service(Backend):
    def __init__(
        self,
        team: Team,
        settings: ServerSettings,
        owners: Sequence[str | None],
        approvers: Approvers,
        consumers: Mapping[str, Consumer],
    ) -> None:
        super().__init__(team, settings, owners, approvers)
        store = self.store
        self.state = "new"
        """Then "serving", "draining" and "stopped"."""
        self.uploads = Uploading(store, settings.upload_mb * 1024**2)
        self.outbox = Outbox(self, consumers)
        self.dispatcher = Dispatcher(self, self.outbox, settings.concurrency)
        self.reading = Reading(self, self.dispatcher)
        self.listings, self.viewing = Listings(self, self.reading), Viewing(self, self.reading)
        self.scheduler = ScheduleRunner(self, self.dispatcher, self.order)
        self.readiness, self._presence = Readiness(self), Presence(store, self.name)
        self.departures: set[asyncio.Task[None]] = set()
        """Each cancels a run whose chat client has gone."""
        self.on_stop = AsyncExitStack()
        """What the protocols keep open between their calls."""
        self._housekeeping = (
            Chore(self._tidy, 3600),
            Chore(partial(in_thread, store.blobs.drop_stale_copies), 60),
            Chore(self.reading.folds.drop_idle, 10),
        )

    async def start(self, *, for_one_client: bool = False) -> None:
        """With `for_one_client`, it leaves the store's other jobs and its schedules to servers."""
        if self.state != "new":
            raise ConfigError("A server starts once. Make a new one from the same team.")
        await self.runner.prepare()
        await self._presence.arrive()
        self.dispatcher.threads = [] if for_one_client else None
        shared = () if for_one_client else (self.outbox.chore, self.scheduler.chore)
        for chore in (self.dispatcher.chore, *shared, self.spending.chore, *self._housekeeping):
            chore.start()
        self.state = "serving"

    async def stop(self) -> None:
        self.state = "draining"
        for chore in (self.scheduler.chore, *self._housekeeping):
            await chore.stop()
        await asyncio.gather(*self.departures)
        await self.dispatcher.drain(self.settings.drain)
        self.followers.dismiss()
        await self.on_stop.aclose()
        with suppress(StoreError):
            await self.spending.stop()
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
            if wanted.files and not order.stop:
                files = await self.uploads.files(owner, wanted.files)
                order = order.model_copy(update={"files": files})
            job = Job.to_start(
                order, priority=wanted.priority, due=_due(wanted), tokens=wanted.tokens
            )
            answered = await self._take_as_reply(order, wanted, receipt)
            if answered or await self._accept(job, receipt):
                if wanted.files:
                    await self.uploads.mark_used(wanted.files)
                return await self.get(owner, answered) if answered else self.runner.queued(order)
        return await self.get(owner, await self.queue.run_for(id) or id)

    async def submit_map(self, owner: str | None, wanted: MapSubmission, key: str | None) -> Run:
        """Queue a map. With a key, the same submission again gives the same run."""
        id = random_id() if key is None else id_from("run", owner, key)
        if not await self._repeats(receipt := _receipt(key, id, wanted)):
            order = await map_order(self.runner, self.uploads, owner, id, wanted)
            if await self._accept(Job.to_start(order, priority=wanted.priority), receipt):
                return self.runner.queued(order)
        return await self.get(owner, id)

    async def _take_as_reply(
        self, order: Order, wanted: Submission, receipt: Receipt | None
    ) -> str | None:
        """Returns the id of the thread's last run, if the request answers that."""
        if wanted.thread is None or wanted.at:
            return None
        thread = await thread_of(self.store, order.identity, order.thread)
        # A request that was only asked which question it answers has no job, and so no receipt.
        if repeated := next((run for run in thread if order.id in run.replies), None):
            return repeated.id
        if not thread or thread[-1].status not in ("running", "needs_input"):
            return None
        now = await self.reading.anyones(thread[-1].id)
        record = now.record
        assert record
        if order.id in record.requests:
            return record.id
        may_approve = wanted.may_approve and self.approvers.may_approve(order.owner, order.owner)
        reply = reply_to(record, now.run.questions, order, order.owner, may_approve=may_approve)
        if not reply:
            return None
        with suppress(Conflict):  # someone else has answered first, so this is a new request
            if reply.which:
                await Steering(self.runner, record.id, order.id).deliver(reply.which)
                return record.id
            answers = {each.question: each.as_given() for each in reply.answers}
            brought = {"files": reply.files, "context": order.given_context, "limits": order.limits}
            job = _next_job(
                now.owner,
                now.run,
                wanted,
                answers=answers,
                by=order.owner,
                request_id=order.id,
                **brought,
            )
            if await self._accept(job, receipt, _checking(record, check_unanswered, answers)):
                self.dispatcher.hurry(job, record)
            return record.id
        return None

    async def order(self, owner: str | None, id: str, wanted: Submission | Recurrence) -> Order:
        given = {name: getattr(wanted, name) for name in ("thread", "user", "context")}
        limits = allowed_limits(self.runner, wanted.limits)
        given["result_type"] = getattr(wanted, "result_type", None)
        if isinstance(wanted, ChatSubmission):
            given |= {"history": wanted.history, "instructions": wanted.instructions}
        return await self.runner.order(wanted.request, id=id, owner=owner, limits=limits, **given)

    async def get(self, owner: str | None, id: str, wait: float = 0) -> Run:
        """The run, once it rests or after `wait` seconds."""
        return (await self.reading.wait(owner, id, wait)).run

    async def answer(
        self, caller: str | None, id: str, given: Answers, key: str | None = None
    ) -> Run:
        """Queue answers to any of the run's open questions."""
        now = await self.reading.anyones(id)
        self._check_right_to_answer(caller, now, given.answers)
        receipt = _receipt(key, id_from("answers", caller, id, key), given)
        if await self._repeats(receipt):
            return await self.get(caller, id)
        if not (record := now.record):
            raise Conflict(f"Run {id} is queued, and has no open question.")
        check_unanswered(record, now.jobs, given.answers)
        shown = now.run if now.owner == caller else for_approver(now.run)
        checked = read_answers(shown.questions, given.answers, caller, record.wording)
        self._check_right_to_answer(caller, now, [answer.question for answer in checked])
        staff, redactor = RunAgents(self.runner.roster, record), self.runner.roster.redactor()
        for answer in checked:
            check_edits(staff, record.questions[answer.question].question, answer)
        checked = await self.runner.guarded(record, checked)
        stops = {each.question: each.stop for each in checked if each.stop}
        answers = {each.question: redactor.scrub(each).as_given() for each in checked}
        job = _next_job(now.owner, now.run, given, answers=answers, stops=stops, by=caller)
        if await self._accept(job, receipt, _checking(record, check_unanswered, answers)):
            self.dispatcher.hurry(job, record)
        return await self.get(caller, id)

    async def has_request(self, owner: str | None, key: str, last: RunSummary) -> bool:
        """Whether a submission with this key was accepted. `last` is its thread's last run."""
        id = id_from("run", owner, key)
        return id in last.replies or await self.queue.receipt(id) is not None

    async def has_answers(self, owner: str | None, id: str, key: str) -> bool:
        """Whether answers with this key were accepted for the run."""
        return await self.queue.receipt(id_from("answers", owner, id, key)) is not None

    async def resume(
        self, owner: str | None, id: str, wanted: Resumption, key: str | None = None
    ) -> Run:
        """Queue a run that is partial, failed, stopped or cancelled, or that a crash left open."""
        receipt = _receipt(key, id_from("resume", owner, id, key), wanted)
        if (now := await self.reading.anyones(id)).owner != owner:
            raise no_such_run(id)
        rows = mapped.rows if now.record and (mapped := now.record.started.map) else 0
        limits = allowed_limits(self.runner, wanted.limits, rows)
        needs_nothing = now.run.status == "done" or (
            now.run.status == "needs_input" and now.run.questions
        )
        if not await self._repeats(receipt) and not needs_nothing:
            if not now.record or now.run.status == "queued":
                raise Conflict(f"Run {id} is queued already. Wait for it to rest.")
            job = _next_job(owner, now.run, wanted, resume_at=now.length, limits=limits)
            await self._accept(
                job, receipt, _checking(now.record, check_resumable, now.record.attempt)
            )
        return await self.get(owner, id)

    async def cancel(self, owner: str | None, id: str) -> Run:
        """Returns once the run has stopped, and no job from before can start it again."""
        first = now = await self.reading.standing(owner, id)
        give_up = time.monotonic() + _CANCEL_SECONDS
        order = next((job.order for job in first.jobs if job.order), None)
        while True:
            seen = now.length or 1
            run = await (
                self.runner.cancel_order(order, seen) if order else self.runner.cancel(id, seen)
            )
            # Read first: while one of those jobs is left, no later request has resumed the run.
            now = await self.reading.standing(owner, id)
            if await self.queue.withdraw(first.jobs, self.outbox.news(owner, run)):
                break
            if time.monotonic() > give_up:
                raise Unavailable(f"The server that holds run {id} does not respond. Try again.")
            await asyncio.sleep(0.05)
        if not first.jobs and first.run.status != run.status:
            await self.outbox.announce(owner, run)
        self.followers.nudge(id)
        self.dispatcher.chore.wake()
        return await self.get(owner, id)

    async def cancel_task(self, owner: str | None, id: str, task: str) -> Run:
        record = await (await self._steering(owner, id)).cancel_task(task)
        if record.is_unblocked:
            with suppress(Conflict):  # it is on its way already
                await self.resume(owner, id, Resumption())
        return await self.get(owner, id)

    async def send(self, owner: str | None, id: str, sent: UserMessage, key: str | None) -> Run:
        steering = await self._steering(
            owner, id, key and id_from("message", key, sent.model_dump())
        )
        await steering.deliver(await steering.message(sent.text, sent.task))
        return await self.get(owner, id)

    async def add_task(self, owner: str | None, id: str, added: AddedTask, key: str | None) -> Task:
        steering = await self._steering(owner, id, key and id_from("task", key, added.model_dump()))
        try:
            subtask = Subtask(**added.model_dump())
        except ConfigError as error:
            raise InputError(f"{error}.") from None
        created = await steering.deliver(await steering.addition(subtask, is_trusted=False))
        return next(task for task in (await self.get(owner, id)).tasks if task.id == created.task)

    async def _steering(
        self, owner: str | None, id: str, request_id: str | None = None
    ) -> Steering:
        """A caller may steer a run as soon as it has the id, so this waits for its start."""
        give_up = time.monotonic() + _START_SECONDS
        while not (await self.reading.standing(owner, id)).record:
            if time.monotonic() > give_up:
                raise Conflict(f"Run {id} is still queued. Try again once it has started.")
            await asyncio.sleep(0.05)
        return Steering(self.runner, id, request_id)

    async def forget(self, owner: str | None, user: str) -> Forgotten:
        return await forget(self.runner, user, owner or "")

    def _check_right_to_answer(self, caller: str | None, now: Standing, ids: Iterable[str]) -> None:
        """An approval takes an approver, and any other question the run's owner."""
        asked = now.record.questions if now.record else {}
        kinds = {asked[id].question.kind for id in ids if id in asked}
        approves = self.approvers.may_approve(caller, now.owner)
        if "approval" in kinds and not approves:
            raise Forbidden(f"Your token may not answer this approval. {SETTING}")
        if now.owner != caller and not (approves and now.has_approvals):
            raise no_such_run(now.run.id)
        if now.owner != caller and "question" in kinds:
            raise Forbidden("Your token may answer this run's approvals, but not its questions.")

    def check_serving(self) -> None:
        if self.state != "serving":
            raise Unavailable("The server is shutting down. Try again in a moment.")

    async def _accept(
        self, job: Job, receipt: Receipt | None, still_valid: Check | None = None
    ) -> bool:
        """False if a request with the same key came first."""
        self.check_serving()
        most = None if job.answers else self.settings.queue  # answers finish what was admitted
        try:
            unsaved = self.spending.unsaved(job.owner)
            earlier = await self.queue.add(job, most, receipt, still_valid, unsaved)
        except OverAllowance as refusal:
            self.metrics.refused.inc()
            raise Overloaded(str(refusal), refusal.seconds) from None
        except QueueFull:
            self.metrics.refused.inc()
            raise Overloaded(
                f"The queue is full: {most:,} of your runs wait already. Try again later."
            ) from None
        self.dispatcher.chore.wake()
        return not _is_repeat(receipt, earlier)

    async def _repeats(self, receipt: Receipt | None) -> bool:
        return bool(receipt and _is_repeat(receipt, await self.queue.receipt(receipt.key)))

    async def _tidy(self) -> None:
        await self.uploads.expire()
        await self.queue.drop_receipts_of_deleted_runs()


def _receipt(key: str | None, name: str, body: BaseModel) -> Receipt | None:
    if key is None:
        return None
    return Receipt(key=name, digest=id_from(body.model_dump(exclude_defaults=True)))


def _is_repeat(receipt: Receipt | None, earlier: Receipt | None) -> bool:
    if earlier and earlier != receipt:
        raise Conflict("That idempotency key was used for another request. Pick a new key.")
    return earlier is not None


def _checking(
    record: RunRecord, check: Callable[[RunRecord, list[Job], T], None], about: T
) -> Check:
    """Make the check again in the store, with what other servers have done since."""

    def still_valid(jobs: list[Job], events_after: Callable[[int], list[Event]]) -> None:
        for event in events_after(record.length):
            record.apply(event)
        check(record, jobs, about)

    return still_valid


def _due(wanted: Submission) -> float:
    now = time.time()
    due = max(now, wanted.at.timestamp()) if wanted.at else now
    if due > now + MAX_DELAY_SECONDS:
        raise InputError("A run can start at most a year from now. Give an earlier time.")
    return due


def _next_job(
    owner: str | None, run: Run, wanted: Answers | Resumption | Submission, **what: Any
) -> Job:
    how = wanted.model_dump(include={"priority", "tokens"})
    return Job(run=run.id, owner=owner, user=run.user, thread=run.thread, **how, **what)
