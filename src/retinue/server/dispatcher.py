"""Taking jobs from the queue and seeing each through. Doing a job twice does no harm."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from retinue.core.errors import InputError, RetinueError, StoreError
from retinue.core.events import Event, RunEnded
from retinue.core.record import RunRecord
from retinue.core.run import Run
from retinue.engine.runs.runner import Options
from retinue.engine.runs.steering import answer_at_work
from retinue.server.backend import Backend
from retinue.server.chores import Chore, persistently
from retinue.server.jobs import pending_answers, resumes
from retinue.server.outbox import Outbox
from retinue.storage.service.queue import Job
from retinue.storage.store import RunBusy, Unreadable
from retinue.storage.stored_runs import load_record

logger = logging.getLogger("retinue")

_PATIENCE_SECONDS = 5


class Dispatcher:
    def __init__(self, backend: Backend, outbox: Outbox, concurrency: int) -> None:
        self._backend, self._outbox, self._concurrency = backend, outbox, concurrency
        self.working: dict[str, asyncio.Task[None]] = {}
        """By run."""
        self.threads: list[str] | None = None
        """Unless it is None, only the jobs of these threads are taken."""
        self._answering: set[asyncio.Task[None]] = set()
        self.chore = Chore(self._fill_free_places, 0.5)

    @contextmanager
    def attending(self, thread: str) -> Iterator[None]:
        """Take the thread's jobs meanwhile, also where not every job is taken."""
        threads = [] if self.threads is None else self.threads
        threads.append(thread)
        try:
            yield
        finally:
            threads.remove(thread)

    def hurry(self, job: Job, record: RunRecord) -> None:
        """Give a job's answers to a run that is at work. The job stays, in case that fails."""

        async def answer() -> None:
            with suppress(StoreError):
                answers = [*pending_answers(record, [job]).values()]
                await answer_at_work(self._backend.runner, job.run, answers)

        if record.status == "running" and not (job.files or job.context or job.limits):
            self._answering.add(answering := asyncio.create_task(answer()))
            answering.add_done_callback(self._answering.discard)

    async def drain(self, seconds: float) -> None:
        """Let the runs at work finish for so long, and suspend the rest."""
        await self.chore.stop()
        deadline = time.monotonic() + seconds
        while self.working and not self._backend.hurried and time.monotonic() < deadline:
            await asyncio.wait(self.working.values(), timeout=0.1)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.working and time.monotonic() < deadline:
            self._suspend_all()  # again, for those that were only about to begin
            await asyncio.wait(self.working.values(), timeout=0.05)
        for run, task in self.working.items():
            if run not in self._backend.runner.live:
                task.cancel()

    def _suspend_all(self) -> None:
        for run in self.working:
            if live := self._backend.runner.live.get(run):
                live.suspend()

    async def _fill_free_places(self) -> None:
        if (free := self._concurrency - len(self.working)) and self.threads != []:
            threads = [*(self.threads or ())]
            for job in await self._backend.queue.take(self._backend.name, free, threads):
                earlier = self.working.get(job.run)
                self.working[job.run] = asyncio.create_task(self._work(job, earlier))

    async def _work(self, job: Job, earlier: asyncio.Task[None] | None) -> None:
        backend, began = self._backend, time.time()
        backend.metrics.wait_seconds.observe(max(0, began - job.due))
        try:
            if earlier:  # its job has left the queue, and it is about to end
                await asyncio.wait([earlier])
            run = await persistently(lambda: self._bring_to_rest(job))
            if not run or run.status != "running":  # else it was suspended, and its job stays
                news = self._outbox.news(job.owner, run) if run else []
                await persistently(lambda: backend.queue.finish(job, news))
                backend.metrics.run_seconds.observe(time.time() - began)
                self._outbox.chore.wake()
        finally:
            if self.working.get(job.run) is asyncio.current_task():
                del self.working[job.run]
            backend.followers.nudge(job.run)
            self.chore.wake()

    async def _bring_to_rest(self, job: Job) -> Run | None:
        """None if the run was deleted while its job waited, or cannot be read."""
        while True:
            with suppress(RunBusy):
                try:
                    return await self._advance(job)
                except Unreadable as error:  # trying again would never end
                    logger.error("%s", error)
                    return None
                except (RunBusy, StoreError):
                    raise
                except Exception as error:
                    return await self._fail(job, error)
            await asyncio.sleep(0.2)  # until whoever holds it lets go

    async def _advance(self, job: Job) -> Run:
        runner = self._backend.runner
        options = Options(job.limits, self._hear, job.tokens)
        if job.order:
            return await runner.start(job.order, options)
        async with runner.store.claim(job.run):  # so that no cancel comes between look and resume
            return await self._resume_if_due(job, options)

    async def _resume_if_due(self, job: Job, options: Options) -> Run:
        runner = self._backend.runner
        record = await load_record(runner.store, job.run)
        jobs = await self._backend.queue.of(job.run)
        answers = pending_answers(record, jobs)
        if answers or resumes(record, job) or record.status == "running":
            due = [each for each in jobs if each.answers.keys() & answers.keys()]
            options = replace(
                options,
                files=[file for each in due for file in each.files],
                context={key: value for each in due for key, value in each.context.items()},
            )
            return await runner.resume_claimed(record, answers or None, options)
        return runner.view(record)

    async def _fail(self, job: Job, error: Exception) -> Run | None:
        """A job that cannot be done, say since the team has changed, must not be tried for ever."""
        runner = self._backend.runner
        reason = runner.roster.redactor().text(f"{type(error).__name__}: {error}")
        logger.error("Run %s failed: %s", job.run, reason)
        if not await runner.store.load(job.run):
            if not job.order:
                return None
            try:
                await runner.cancel_order(job.order)
            except InputError:  # the run cannot even be opened
                return None
        async with runner.store.claim(job.run):
            journal = runner.store.shared_journal(
                await load_record(runner.store, job.run), runner.roster.redactor()
            )
            journal.listeners.append(self._hear)
            recorded = journal.record.status == "failed" and not isinstance(error, RetinueError)
            if journal.record.status not in ("done", "partial") and not recorded:
                journal.add(RunEnded(status="failed", reason=reason))
                await journal.commit()
        return await runner.get(job.run)

    def _hear(self, event: Event) -> None:
        self._backend.followers.tell(event)
        if event.seq:
            self._backend.spending.count(event)
            self._backend.metrics.count(event, self._backend.runner.roster)
