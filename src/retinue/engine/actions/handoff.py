"""`handoff`: the task moves on with a note and the findings so far, never the transcript."""

from retinue.core.decision import Decision
from retinue.core.errors import Mistake
from retinue.core.events import HandedOff, Routed
from retinue.core.names import SUPERVISOR
from retinue.core.plan import Plan, Subtask
from retinue.core.task_record import TaskRecord
from retinue.engine import monitor
from retinue.engine.actions.action import STRING, Act, Action, Schema, function, one_of
from retinue.engine.plans import start_plan
from retinue.engine.prompts import digest
from retinue.engine.prompts.colleagues import MOST_LISTED
from retinue.engine.prompts.cutting import Item, listed, pointer
from retinue.engine.prompts.readable import findings, result_in_full
from retinue.engine.prompts.room import room_of
from retinue.engine.session import Session, TaskEnded
from retinue.engine.steps import splits_work
from retinue.tracing.lines import call_text

_OWN_PART = "Do only the part of the request that is in your role. Colleagues are doing the rest."


async def _handoff(act: Act) -> str | None:
    session, task = act.session, act.task
    if act.call.subtasks:
        return digest.outcomes(act.call.subtasks, act.call.id, room_of(session, task))
    to = session.staff.resolve(act.text("agent"), session.staff.handoff_targets(task), *_back(task))
    note = act.text("note", optional=True).strip()
    if splits_work(task):
        start_plan(session, task, Plan([Subtask(to, to, note or _OWN_PART)]), act.call)
        return None
    if task.last_turn and any(
        c.outcome and c.outcome.fault == "refused" for c in task.last_turn.calls
    ):
        return "Not made: the user refused another call of this turn, so your note may be wrong."
    if task.brief == _OWN_PART and task.parent and to in (t.agent for t in task.parent.subtasks):
        raise Mistake(f"{to} is already doing its part. Do yours, with your own tools")
    if loop := monitor.handoff_loop(task, to):
        raise TaskEnded("stopped", loop)
    note = _filtered(act, note)
    act.finish(f"Handed off to {to}.")
    for other in task.pending_calls:
        lost = f"Not made: a task has one holder, and this one went to {to}."
        Act(session, task, act.member, other).finish(lost, "refused")
        if wanted := other.arguments.get("note"):
            note += f"\nFor {other.arguments.get('agent')}, who was not called: {wanted}"
    if to == SUPERVISOR and task.parent:
        raise TaskEnded("failed", f"{task.agent} gave it back: {note or 'it is outside its role'}")
    if task.agent == SUPERVISOR:
        scores = session.record.routes[0].decision.scores if session.record.routes else {}
        session.add(
            task, Routed(decision=Decision(agent=to, by="model", scores=scores, reason=note))
        )
    elif to == SUPERVISOR:
        note = note or "This is outside my role."
    session.equipment.put_away(task)
    session.add(task, HandedOff(to=to, note=note))
    return None


def _back(task: TaskRecord) -> list[str]:
    return [] if task.agent == SUPERVISOR else [SUPERVISOR]


def _filtered(act: Act, note: str) -> str:
    keep = act.member.agent.handoff_filter
    if keep == "note":
        return note
    found = _findings(act)
    if callable(keep):
        return keep(note, found)
    return "\n".join([note, "Its findings:", *found]).strip() if found else note


def _findings(act: Act) -> list[str]:
    """The handoff's own id reads them all, so only one who is shown its mark can."""
    items = [
        Item(f"- {call_text(call.name, call.arguments)}: ", result_in_full(call), pointer(call.id))
        for call in findings(act.task, act.session.record.length + 1)
    ]
    size = room_of(act.session, act.task).result
    return listed(items, size, size, "finding", pointer(act.call.id))


def _schema(session: Session, task: TaskRecord) -> Schema:
    # A model that is offered its delegator hands the task to it, and is handed it back.
    delegator = task.parent and task.parent.agent
    targets = session.roster.collapsed(session.staff.handoff_targets(task))
    names = [*(name for name in targets if name != delegator), *_back(task)]
    description = (
        "Pass the request to the specialist who can answer it or carry it out."
        if task.agent == SUPERVISOR
        else "Pass the task to a colleague who can do it; supervisor if unsure."
    )
    return function(
        "handoff", description, agent=one_of(names, MOST_LISTED + len(_back(task))), note=STRING
    )


HANDOFF = Action(_handoff, _schema)
