"""Which tasks can take a step, and whose workers they need. It follows from the journal alone."""

import heapq
from collections.abc import Iterable

from retinue.cluster.workflows import BATCH, Due, News
from retinue.core.names import SUPERVISOR, name_key
from retinue.core.task_record import TaskRecord
from retinue.engine.session import Session
from retinue.engine.steps import next_step
from retinue.engine.work import OWN_STEPS, skip_reason

ANY_WORKER = ""


def is_due(session: Session, task: TaskRecord) -> bool:
    if next_step(session, task) not in OWN_STEPS:
        return False
    return all(need.ended for need in task.needs) or skip_reason(task) is not None


def is_supervised(task: TaskRecord) -> bool:
    """Whether it is for the process that started the run, and not for a worker."""
    return task.parent is None and task.agent == SUPERVISOR


def needs_a_worker(session: Session, task: TaskRecord) -> bool:
    """One that a dead worker left `running` does too, if only to be put down."""
    return not is_supervised(task) and (task.status == "running" or is_due(session, task))


def service_of(session: Session, task: TaskRecord) -> str:
    """The declared agent or pool whose workers take the task."""
    founder = session.record.founder(task.agent)
    if task.agent == SUPERVISOR or skip_reason(task):  # a verdict or a skip, which take no model
        return ANY_WORKER
    return session.roster.supervisor_key if founder == SUPERVISOR else founder


def queue_of(cluster: str, service: str) -> str:
    return f"retinue-{cluster}/{name_key(service)}"


def news_of(session: Session, cluster: str, tasks: Iterable[TaskRecord]) -> News:
    """Those of the tasks that need a worker and can have one, longest chain first."""
    due = [task for task in tasks if needs_a_worker(session, task) and not task.error]
    return News(
        [
            Due(t.id, queue_of(cluster, service_of(session, t)), t.created.rank, bool(t.parent))
            for t in heapq.nlargest(BATCH, due, key=lambda task: task.created.rank)
        ],
        more=len(due) > BATCH,
    )
