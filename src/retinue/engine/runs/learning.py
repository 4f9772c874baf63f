"""Drawing a candidate example from a run that ended well."""

from functools import partial

from retinue.core.names import SUPERVISOR
from retinue.core.record import RunRecord
from retinue.routing.router import Router


def learn_from(record: RunRecord, router: Router) -> None:
    """Only for a thread's first request. Any later one may lean on those before it."""
    root, route = record.root, record.route
    if record.status != "done" or route is None or root.agent == SUPERVISOR:
        return
    observe = partial(router.observe, record.started.request, who=record.started.identity)
    if root.addressee != route.agent:
        observe(root.addressee, "correction")
    elif len(root.handoffs) > 1:
        return
    elif any(asked.question.agent == SUPERVISOR for asked in record.answered):
        observe(route.agent, "clarification")
    elif route.by == "model":
        observe(route.agent, "model")
