"""`handoff`: the task moves on with a note and the findings so far, never the transcript."""

from retinue.core.decision import Decision
from retinue.core.errors import Mistake
from retinue.core.events import HandedOff, Routed
from retinue.core.names import SUPERVISOR
from retinue.core.plan import Plan, Subtask
from retinue.core.schemas import function
from retinue.core.task_record import TaskRecord
from retinue.engine.actions.action import STRING, Action, Schema, ToolUse, one_of
from retinue.engine.prompts import digest
from retinue.engine.prompts.colleagues import MOST_LISTED
from retinue.engine.prompts.cutting import Item, listed, pointer
from retinue.engine.prompts.readable import findings, result_in_full
from retinue.engine.prompts.room import room_of
from retinue.engine.runtime import monitor
from retinue.engine.runtime.due import splits_work
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.plans import start_plan
from retinue.engine.runtime.view import RunView
from retinue.tracing.lines import call_text

_OWN_PART = "Do only the part of the request that is in your role. Colleagues are doing the rest."


async def _handoff(use: ToolUse) -> str | None:
    step, task = use.step, use.task
    if use.call.subtasks:
        return digest.outcomes(use.call.subtasks, use.call.id, room_of(step.view, task))
    to = handoff_target(use, use.text("agent"))
    note = use.text("note", optional=True).strip()
    if splits_work(task):
        start_plan(step, Plan([Subtask(to, to, note or _OWN_PART)]), use.call)
        return None
    if task.last_turn and any(
        c.outcome and c.outcome.fault == "refused" for c in task.last_turn.calls
    ):
        return "Not made: the user refused another call of this turn, so your note may be wrong."
    if task.brief == _OWN_PART and task.parent and to in (t.agent for t in task.parent.subtasks):
        raise Mistake(f"{to} is already doing its part. Do yours, with your own tools")
    pass_on(use, to, note)
    return None


def handoff_target(use: ToolUse, written: str) -> str:
    agents = use.view.agents
    return agents.resolve(written, agents.handoff_targets(use.task), *_back(use.task))


def pass_on(use: ToolUse, to: str, note: str) -> None:
    """Hand the task off, for a call of `handoff` or for a tool's `Command(goto=)`."""
    step, task = use.step, use.task
    if loop := monitor.handoff_loop(task, to):
        raise TaskEnded("stopped", loop)
    note = _filtered(use, note)
    if not use.call.outcome:
        use.finish(f"Handed off to {to}.")
    for other in task.pending_calls:
        lost = f"Not made: a task has one holder, and this one went to {to}."
        ToolUse(step, other).finish(lost, "refused")
        if wanted := other.arguments.get("note"):
            note += f"\nFor {other.arguments.get('agent')}, who was not called: {wanted}"
    if to == SUPERVISOR and task.parent:
        raise TaskEnded("failed", f"{task.agent} gave it back: {note or 'it is outside its role'}")
    if task.agent == SUPERVISOR:
        scores = step.view.record.routes[0].decision.scores if step.view.record.routes else {}
        step.add(Routed(decision=Decision(agent=to, by="model", scores=scores, reason=note)))
    elif to == SUPERVISOR:
        note = note or "This is outside my role."
    step.resources.close_tools(task)
    step.add(HandedOff(to=to, note=note))


def _back(task: TaskRecord) -> list[str]:
    return [] if task.agent == SUPERVISOR else [SUPERVISOR]


def _filtered(use: ToolUse, note: str) -> str:
    keep = use.member.agent.handoff_filter
    if keep == "note":
        return note
    found = _findings(use)
    if callable(keep):
        return keep(note, found)
    return "\n".join([note, "Its findings:", *found]).strip() if found else note


def _findings(use: ToolUse) -> list[str]:
    """List the agent's findings. Only their mark gives away the id that reads them all."""
    items = [
        Item(f"- {call_text(call.name, call.arguments)}: ", result_in_full(call), pointer(call.id))
        for call in findings(use.task, use.view.record.length + 1)
    ]
    size = room_of(use.view, use.task).result
    return listed(items, size, size, "finding", pointer(use.call.id))


def _schema(view: RunView, task: TaskRecord) -> Schema:
    # A model that is offered its delegator hands the task to it, and is handed it back.
    delegator = task.parent and task.parent.agent
    targets = view.roster.collapsed(view.agents.handoff_targets(task))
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
