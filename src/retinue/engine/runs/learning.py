"""Drawing a candidate example from a run that ended well."""

from functools import partial

from retinue.core.names import SUPERVISOR
from retinue.core.record import RunRecord
from retinue.routing.router import Router


def learn_from(record: RunRecord, router: Router) -> None:
    """Propose a thread's first request as an example. A later one may lean on those before it."""
    root, route = record.root, record.route
    if record.status != "done" or route is None or root.agent == SUPERVISOR:
        return
    if record.user_messages or any(q.answer and q.answer.withdrawn for q in record.answered):
        return  # the user may have changed the subject
    observe = partial(router.observe, record.started.request, who=record.started.identity)
    if root.addressee != route.agent:
        observe(root.addressee, "correction")
    elif len(root.handoffs) > 1:
        return
    elif any(asked.question.agent == SUPERVISOR for asked in record.answered):
        observe(route.agent, "clarification")
    elif route.by == "model":
        observe(route.agent, "model")
