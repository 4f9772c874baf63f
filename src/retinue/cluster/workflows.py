"""The workflows. They know no agent, and carry only ids: all else lies in the run's journal.

Temporal replays old histories on new code. So a change to what they do goes behind
`workflow.patched`, and a history of each version is replayed in the tests.
"""

import asyncio
import heapq
from dataclasses import dataclass, field
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

BATCH = 100
"""The most tasks that one message names, and so the most children that start at once."""

ATTEMPT_VERSION = 1
"""Of `RunAttempt`. A worker refuses a later one."""

_HEARTBEATS_MISSED = 5
DECISION_TIMEOUT = timedelta(seconds=4)
"""After which the workflows of a worker that died go to another."""

_MOST_CHILDREN = 1_000
# Far below Temporal's limits, since a worker that takes a workflow over must first replay it.
_LONG_HISTORY = 5_000
_LARGE_HISTORY = 5 * 1024**2
_RETRY = RetryPolicy(timedelta(milliseconds=100), maximum_interval=timedelta(seconds=3))
_ENDLESS = timedelta(days=365)  # the team's own `timeout` bounds a task


@dataclass(frozen=True)
class RunAttempt:
    """One attempt at a run lasts from its start or a resume until it comes to rest."""

    run: str
    began: float
    """Tells it from a deleted run that had its id."""
    sitting: int
    """The attempt's number. Workflows in Temporal hold it under this name."""
    charter: str
    """The digest of its `Charter`."""
    max_agents: int
    tokens: bool
    heartbeat: float = 1
    """In seconds."""
    version: int = ATTEMPT_VERSION


@dataclass(frozen=True)
class Due:
    """A task that can take a step."""

    task: str
    queue: str
    rank: int
    is_subtask: bool


@dataclass(frozen=True)
class News:
    due: list[Due] = field(default_factory=list)
    more: bool = False
    """Whether more may be due than are named."""
    withdrawn: list[str] = field(default_factory=list)
    """The tasks whose queue has no worker. They must not hold a slot."""


@workflow.defn(name="retinue.run")
class RunWorkflow:
    """Starts whatever is due, at any depth, and ends when nothing is.

    Every subtask is a child of this one workflow, since `max_agents` binds the whole tree. A parent
    that waits is no more than a task that is not due, so it holds no slot.
    """

    def __init__(self) -> None:
        self._due: dict[str, Due] = {}
        self._working: dict[str, asyncio.Task[News]] = {}
        self._started: dict[str, Due] = {}
        self._more = False

    @workflow.signal
    def hear(self, news: News) -> None:
        for task in news.withdrawn:
            self._due.pop(task, None)
            if task in self._working:
                self._working[task].cancel()
        self._due |= {due.task: due for due in news.due}
        self._more |= news.more

    @workflow.run
    async def run(self, job: RunAttempt, earlier: News | bool) -> None:
        """`earlier` is what it was at work on before it continued as new, or whether it did."""
        self.hear(earlier if isinstance(earlier, News) else News(more=earlier))
        slots, leaves_work = min(job.max_agents, _MOST_CHILDREN), workflow.patched("no-barrier")
        try:
            while self._working or self._due or self._more:
                if _is_long() and leaves_work:
                    # The children end, and their work does not: the next ones join it.
                    at_work, self._working = [self._started[id] for id in self._working], {}
                    workflow.continue_as_new(args=[job, News(at_work, more=True)])
                if _is_long():
                    await workflow.wait_condition(lambda: not self._working)
                    workflow.continue_as_new(args=[job, True])
                await self._fill(job, slots)
                await workflow.wait_condition(
                    lambda: (
                        not self._working
                        or (len(self._working) < slots and (self._more or any(self._startable())))
                    )
                )
        finally:
            for work in self._working.values():
                work.cancel()

    async def _fill(self, job: RunAttempt, slots: int) -> None:
        if self._more and not any(self._startable()):
            self._more = False
            self.hear(await _activity("survey", job, list(self._working)))
        room = min(slots - len(self._working), BATCH)
        for due in heapq.nlargest(room, self._startable(), key=lambda due: due.rank):
            self._start(job, self._due.pop(due.task))
        if room == BATCH:
            await workflow.sleep(0.001)  # ends this decision, which sends the batch

    def _startable(self) -> list[Due]:
        return [due for due in self._due.values() if due.task not in self._working]

    def _start(self, job: RunAttempt, due: Due) -> None:
        def ended(work: asyncio.Task[News]) -> None:
            self._working.pop(due.task, None)
            del self._started[due.task]
            # If it was withdrawn or ended by hand and is still due, the supervisor says so again.
            if not work.cancelled() and not work.exception():
                self.hear(work.result())

        work = _as_child(job, due) if due.is_subtask else _advance(job, due)
        self._started[due.task], self._working[due.task] = due, asyncio.create_task(work)
        self._working[due.task].add_done_callback(ended)


@workflow.defn(name="retinue.subtask")
class SubtaskWorkflow:
    @workflow.run
    async def run(self, job: RunAttempt, due: Due) -> News:
        return await _advance(job, due)


async def _as_child(job: RunAttempt, due: Due) -> News:
    return await workflow.execute_child_workflow(
        SubtaskWorkflow.run,
        args=[job, due],
        id=f"{workflow.info().workflow_id}/{due.task[-150:]}/{workflow.uuid4().hex[:8]}",
        task_timeout=DECISION_TIMEOUT,
        parent_close_policy=workflow.ParentClosePolicy.TERMINATE,
    )


async def _advance(job: RunAttempt, due: Due) -> News:
    """To the task's next suspension, following it from queue to queue as it is handed on."""
    while True:
        news = await _activity("advance", job, due.task, queue=due.queue)
        if [again.task for again in news.due] != [due.task] or news.more:
            return news
        (due,) = news.due


async def _activity(name: str, job: RunAttempt, about: object, queue: str | None = None) -> News:
    news: News = await workflow.execute_activity(
        name,
        args=[job, about],
        result_type=News,
        task_queue=queue,
        start_to_close_timeout=_ENDLESS,
        heartbeat_timeout=timedelta(seconds=_HEARTBEATS_MISSED * job.heartbeat),
        retry_policy=_RETRY,
    )
    return news


def _is_long() -> bool:
    about = workflow.info()
    return (
        about.get_current_history_length() > _LONG_HISTORY
        or about.get_current_history_size() > _LARGE_HISTORY
    )
