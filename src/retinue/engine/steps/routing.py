"""The supervisor's decisions that take no model: rules, examples, and the fallback."""

from retinue.core.decision import Decision
from retinue.core.events import HandedOff, Routed
from retinue.core.text import one_line
from retinue.core.threads import in_thread
from retinue.engine.prompts.colleagues import likeliest
from retinue.engine.runtime.step import Step
from retinue.engine.runtime.view import RunView

_OFFERED = 4


async def route(step: Step) -> None:
    _follow(step, await _decide(step.view, step.task.brief))


async def fall_back(step: Step) -> None:
    """The supervisor's model named no valid agent: use the generalist, or ask."""
    roster = step.view.roster
    if roster.fallback:
        reason = "The supervisor named no valid agent."
        return _follow(step, Decision(agent=roster.fallback, by="fallback", reason=reason))
    names = await likeliest(step.view, step.task.brief, roster.addressable, _OFFERED)
    options = "".join(f"\n- {name}: {one_line(roster.everyone[name], 120)}" for name in names)
    async with step.journal.exclusive():
        step.ask(f"I am not sure who can best help. Tell me more, or pick one:{options}")
    return None


async def hear_clarification(step: Step) -> None:
    assert step.task.unheard
    answer = step.task.unheard.text
    step.tell("answer", f"The user was asked to clarify the request, and said: {answer}")
    if name := step.view.agents.named(answer):
        _follow(step, Decision(agent=name, by="fallback", reason="The user picked it."))
    elif (decision := await _decide(step.view, answer)).by == "rule":
        _follow(step, decision)


async def _decide(view: RunView, text: str) -> Decision:
    router, follows = view.roster.router, bool(view.history)
    if router.may_block:
        return await in_thread(router.decide, text, in_thread=follows)
    return router.decide(text, in_thread=follows)


def _follow(step: Step, decision: Decision) -> None:
    step.add(Routed(decision=decision))
    if decision.agent:
        step.add(HandedOff(to=decision.agent))
