"""Tasks whose agent has no worker: they say so, go to a stand-in if there is one, or fail.

Such a task has an `error` while it is `waiting`, which keeps it out of the workflow's slots.
"""

import shlex

from retinue.cluster.due import ANY_WORKER, needs_a_worker, service_of
from retinue.core.events import Assigned, TaskChanged
from retinue.core.task_record import TaskRecord
from retinue.engine.runtime.session import Session
from retinue.storage.postgres.registry import Registry

# A worker that is only between two connections must not lose the tasks that it is at work on.
_DOUBT_SECONDS = {"running": 5}
_LEAST_DOUBT_SECONDS = 0.5


class Vacancies:
    def __init__(self, session: Session, registry: Registry) -> None:
        self._session, self._registry = session, registry
        self._since: dict[str, float] = {}

    async def review(self) -> list[TaskRecord]:
        """Gives the tasks that it changed, whose places in the workflow no longer hold."""
        session, now = self._session, self._session.scheduler.loop.time()
        due = [
            task for task in session.record.tasks.values() if needs_a_worker(session.record, task)
        ]
        services = {task: service_of(session.view, task) for task in due}
        pooled = (name for members in session.view.roster.pools.values() for name in members)
        served = await self._registry.served({*services.values(), *pooled})
        self._since = {t.id: self._since.get(t.id, now) for t in due if services[t] not in served}
        if not any(self._is_outdated(task, served) for task in due):
            return []
        async with session.journal.exclusive():
            changed = [
                task
                for task in due
                if service_of(session.view, task) == services[task]
                and self._is_outdated(task, served)
            ]
            for task in changed:
                self._update(task, served)
        return changed

    def _is_outdated(self, task: TaskRecord, served: set[str]) -> bool:
        if not needs_a_worker(self._session.record, task):
            return False
        if task.id not in self._since:
            return task.error is not None
        if task.error is None:
            return self._waited(task) >= _DOUBT_SECONDS.get(task.status, _LEAST_DOUBT_SECONDS)
        return self._is_hopeless(task) or self._stand_in(task, served) is not None

    def _update(self, task: TaskRecord, served: set[str]) -> None:
        session = self._session
        if task.id not in self._since:
            session.journal.add(TaskChanged(status="waiting"), task)
        elif stand_in := self._stand_in(task, served):
            session.journal.add(Assigned(to=stand_in), task)
            session.journal.add(TaskChanged(status="waiting"), task)
        elif task.error and self._is_hopeless(task):
            session.step(task).finish("failed", error=task.error)
        else:
            session.journal.add(TaskChanged(status="waiting", error=self._problem(task)), task)

    def _stand_in(self, task: TaskRecord, served: set[str]) -> str | None:
        pool = self._session.view.roster.pools.get(task.addressee, ())
        return next((name for name in pool if name in served and name not in task.tried), None)

    def _is_hopeless(self, task: TaskRecord) -> bool:
        patience = self._session.view.orchestration.worker_wait
        return patience is not None and self._waited(task) >= patience

    def _waited(self, task: TaskRecord) -> float:
        return self._session.scheduler.loop.time() - self._since[task.id]

    def _problem(self, task: TaskRecord) -> str:
        service = service_of(self._session.view, task)
        if service == ANY_WORKER:
            return "no worker is running. Start one: retinue worker"
        if service == self._session.view.roster.supervisor_key:
            return f"no worker has the supervisor that created {task.agent}. Start one on its team"
        return (
            f"no worker serves {service}. Start one: retinue worker --agents {shlex.quote(service)}"
        )
