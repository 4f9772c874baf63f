"""Which tasks can take a step, and whose workers they need. It follows from the journal alone."""

import heapq
from collections.abc import Iterable

from retinue.cluster.workflows import BATCH, Due, News
from retinue.core.names import SUPERVISOR, name_key
from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.engine.runtime.due import is_due, skip_reason
from retinue.engine.runtime.view import RunView

ANY_WORKER = ""


def is_supervised(task: TaskRecord) -> bool:
    """Whether it is for the process that started the run, and not for a worker."""
    return task.parent is None and task.agent == SUPERVISOR


def needs_a_worker(record: RunRecord, task: TaskRecord) -> bool:
    """One that a dead worker left `running` does too, if only to be put down."""
    return not is_supervised(task) and (task.status == "running" or is_due(record, task))


def service_of(view: RunView, task: TaskRecord) -> str:
    """The declared agent or pool whose workers take the task."""
    declared_agent = view.record.declared_agent(task.agent)
    if task.agent == SUPERVISOR or skip_reason(task):  # a verdict or a skip, which take no model
        return ANY_WORKER
    return view.roster.supervisor_key if declared_agent == SUPERVISOR else declared_agent


def queue_of(cluster: str, service: str) -> str:
    return f"retinue-{cluster}/{name_key(service)}"


def news_of(view: RunView, cluster: str, tasks: Iterable[TaskRecord]) -> News:
    """Those of the tasks that need a worker and can have one, longest chain first."""
    due = [task for task in tasks if needs_a_worker(view.record, task) and not task.error]
    return News(
        [
            Due(t.id, queue_of(cluster, service_of(view, t)), t.created.rank, bool(t.parent))
            for t in heapq.nlargest(BATCH, due, key=lambda task: task.created.rank)
        ],
        more=len(due) > BATCH,
    )
