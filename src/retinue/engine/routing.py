"""The supervisor's decisions that take no model: rules, examples, and the fallback."""

from retinue.core.decision import Decision
from retinue.core.events import HandedOff, Routed
from retinue.core.task_record import TaskRecord
from retinue.core.text import one_line
from retinue.core.threads import in_thread
from retinue.engine.prompts.colleagues import likeliest
from retinue.engine.session import Session

_OFFERED = 4


async def route(session: Session, task: TaskRecord) -> None:
    _follow(session, task, await _decide(session, task.brief))


async def fall_back(session: Session, task: TaskRecord) -> None:
    """The supervisor's model named no valid agent: use the generalist, or ask."""
    roster = session.roster
    if roster.fallback:
        reason = "The supervisor named no valid agent."
        return _follow(session, task, Decision(agent=roster.fallback, by="fallback", reason=reason))
    names = await likeliest(session, task.brief, roster.addressable, _OFFERED)
    options = "".join(f"\n- {name}: {one_line(roster.everyone[name], 120)}" for name in names)
    async with session.journal.exclusive():
        session.ask(task, f"I am not sure who can best help. Tell me more, or pick one:{options}")
    return None


async def hear_clarification(session: Session, task: TaskRecord) -> None:
    assert task.unheard
    answer = task.unheard.text
    session.tell(task, "answer", f"The user was asked to clarify the request, and said: {answer}")
    if name := session.staff.named(answer):
        _follow(session, task, Decision(agent=name, by="fallback", reason="The user picked it."))
    elif (decision := await _decide(session, answer)).by == "rule":
        _follow(session, task, decision)


async def _decide(session: Session, text: str) -> Decision:
    router, follows = session.roster.router, bool(session.history)
    if router.may_block:
        return await in_thread(router.decide, text, in_thread=follows)
    return router.decide(text, in_thread=follows)


def _follow(session: Session, task: TaskRecord, decision: Decision) -> None:
    session.add(task, Routed(decision=decision))
    if decision.agent:
        session.add(task, HandedOff(to=decision.agent))
