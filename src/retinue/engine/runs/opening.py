"""An order as a run's first event, and whether a run began with an order."""

from typing import Any

from retinue.core.events import RunStarted
from retinue.core.order import Order
from retinue.core.plan import Plan
from retinue.core.record import RunRecord
from retinue.core.secrets import Redactor


def run_started(order: Order, **more: Any) -> RunStarted:
    about = order.model_dump(
        include={"thread", "request", "limits", "user", "owner", "login", "trial", "instructions"}
    )
    return RunStarted(
        run=order.id, result_type=order.result_type, stop=order.stop, map=order.map, **about, **more
    )


def difference(
    record: RunRecord, order: Order, plan: Plan | None, redactor: Redactor
) -> str | None:
    """What the run began with that is not as in this order, if anything."""
    started, writes = record.started, record.context.items()
    context = {key: first.value for key, (first, *_) in writes if not first.task}
    briefs = {(task.created.label, task.brief) for task in record.root.subtasks} if plan else ()
    same = {
        "another table, task or agent": (started.map and started.map.fingerprint)
        == (order.map and order.map.fingerprint),
        "another request": started.request == order.request,
        "another result type": started.result_type == order.result_type,
        "another thread": started.thread == order.thread,
        "other files": _has_files(started, order),
        "other context": context == order.context
        if order.given_keys is None
        else all(context.get(key) == order.context[key] for key in order.given_keys),
        "another plan": started.planned == bool(plan or order.map)
        and all((s.id, redactor.text(s.task)) in briefs for s in (plan.subtasks if plan else ())),
    }
    return next((what for what, is_same in same.items() if not is_same), None)


def _has_files(started: RunStarted, order: Order) -> bool:
    given = {file.path: file.digest for file in order.files}
    kept = {file.path: file.digest for file in started.files}
    attached = given if started.attached is None else started.attached
    return given == {path: kept.get(path) for path in attached}
