"""The supervisor's turn: plan, hand off, ask, or answer."""

import re

from retinue.models.local.choosing import OTHER
from retinue.models.local.english import says, terms
from retinue.models.local.job import Call, Job
from retinue.models.local.plans import conclude, delegation
from retinue.models.local.prose import compose
from retinue.models.local.runtime import Session
from retinue.models.local.specialist import use_tools
from retinue.models.local.staffing import Staffing

_SMALL_TALK = r"hi|hello|hey|thanks|thank you|good (?:morning|afternoon|evening)|bye"
_ABOUT_THE_TEAM = r"what can you (?:do|help)|who are you|what do you do"
_GENERALIST = (
    "You are a helpful assistant. Reply in one to three sentences. You have no tools and no "
    "internet: you cannot book, buy, control or look up anything, and you say so when asked to."
)


def supervise(session: Session, job: Job) -> Call | None:
    situation = job.situation
    if done := [outcome for outcome in job.calls_to("delegate") if not outcome.failed]:
        session.emit(conclude(done[-1]))
        return None
    if job.work:
        return use_tools(session, job)
    if says(job.text, _ABOUT_THE_TEAM):
        session.emit(f"I pass each request to a specialist:\n{_roster(job)}")
        return None

    if not job.calls_to("delegate") and (team := job.reach("delegate")):
        steps = Staffing(session, team, situation.files).plan(job.text)
        if steps:
            return delegation(steps)
    agent = _pick(session, job)
    if agent and agent != OTHER:
        return Call("handoff", {"agent": agent, "note": ""})
    if agent and job.tools:
        return use_tools(session, job)
    vague = len(job.text.split()) < 3 and not says(job.text, _SMALL_TALK)
    if (vague or not agent) and job.may_ask:
        question = f"I am not sure who should take this. Which fits best?\n{_roster(job)}"
        return Call("ask_user", {"question": question})
    if situation.handoffs:
        reason = situation.handoffs[-1].partition(": ")[2]
        session.emit(f"{reason} Nobody else here can help with that:\n{_roster(job)}")
    else:
        compose(session, job, _GENERALIST)
    return None


def _pick(session: Session, job: Job) -> str | None:
    team = job.reach("handoff")
    if not team:
        return OTHER
    answer = f" {' '.join(terms(' '.join(job.answers[-1:])))} "
    named = [name for name in team if f" {' '.join(terms(name))} " in answer]
    staffing = Staffing(session, team, job.situation.files)
    agent = named[0] if len(named) == 1 else staffing.pick(job.text)
    if agent in (None, OTHER) and job.situation.history and len(job.text.split()) < 8:
        agent = staffing.pick(f"{job.situation.history[-1].said} {job.text}")
    tried = {
        found[1] for note in job.situation.handoffs if (found := re.match("From (.+?):", note))
    }
    tried |= {outcome.call.arguments.get("agent") for outcome in job.calls_to("handoff")}
    return OTHER if agent in tried else agent


def _roster(job: Job) -> str:
    return "\n".join(f"- {name}: {about}" for name, about in job.situation.colleagues.items())
