"""Drawing a candidate example from a run that ended well."""

from retinue.core.names import SUPERVISOR
from retinue.core.record import RunRecord
from retinue.routing.router import Router


def learn_from(record: RunRecord, router: Router) -> None:
    root, route = record.root, record.route
    if record.status != "done" or route is None or root.agent == SUPERVISOR:
        return
    request = record.started.request
    if root.addressee != route.agent:
        router.observe(request, root.addressee, "correction")
    elif len(root.handoffs) > 1:
        return
    elif any(asked.question.agent == SUPERVISOR for asked in record.answered):
        router.observe(request, route.agent, "clarification")
    elif route.by == "model":
        router.observe(request, route.agent, "model")
