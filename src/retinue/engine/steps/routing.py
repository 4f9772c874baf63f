"""The supervisor's decisions that take no model: rules, examples, and the fallback."""

from functools import partial

from retinue.core.decision import Decision
from retinue.core.events import HandedOff, Routed
from retinue.core.names import SUPERVISOR
from retinue.core.text import one_line
from retinue.core.threads import in_thread
from retinue.core.wording import fill
from retinue.engine.prompts.colleagues import likeliest
from retinue.engine.runtime.step import Step
from retinue.engine.runtime.view import RunView
from retinue.routing.router import LastSpecialist

LAST_SPECIALIST = "last_specialist"
"""The key of the stand-in that names the last specialist, as a replay's thread may be pruned."""

_OFFERED = 4


async def route(step: Step) -> None:
    view, text = step.view, step.task.brief
    _follow(step, await _decide(view, text, _last_specialist(view)))


def _last_specialist(view: RunView) -> LastSpecialist | None:
    """Return the specialist that had the thread's last request, if this team still has it."""
    name = next((each.agent for each in reversed(view.history) if each.agent), SUPERVISOR)
    if recorded := view.roster.stand_ins.get(LAST_SPECIALIST):
        name = recorded()
    if name == SUPERVISOR or not (member := view.roster.members.get(name)):
        return None
    return LastSpecialist(member.agent.pool or name, can_pass_on=not member.is_external)


async def fall_back(step: Step) -> None:
    """The supervisor's model named no valid agent: use the generalist, or ask."""
    roster = step.view.roster
    if roster.fallback:
        reason = "The supervisor named no valid agent."
        return _follow(step, Decision(agent=roster.fallback, by="fallback", reason=reason))
    names = await likeliest(step.view, step.task.brief, roster.addressable, _OFFERED)
    options = "\n".join(f"- {name}: {one_line(roster.everyone[name], 120)}" for name in names)
    async with step.journal.exclusive():
        step.ask(fill(step.view.record.wording.clarify, options=options))
    return None


async def hear_clarification(step: Step) -> None:
    assert step.task.unheard
    answer = step.task.unheard.text
    step.tell("answer", f"The user was asked to clarify the request, and said: {answer}")
    if name := step.view.agents.named(answer):
        _follow(step, Decision(agent=name, by="fallback", reason="The user picked it."))
    elif (decision := await _decide(step.view, answer)).by == "rule":
        _follow(step, decision)


async def _decide(view: RunView, text: str, holder: LastSpecialist | None = None) -> Decision:
    router = view.roster.router
    if holder:
        decide = partial(router.stay_or_move, text, holder)
    else:
        decide = partial(router.decide, text, in_thread=bool(view.history))
    return await in_thread(decide) if router.may_block else decide()


def _follow(step: Step, decision: Decision) -> None:
    step.add(Routed(decision=decision))
    if decision.agent:
        step.add(HandedOff(to=decision.agent))
