"""A specialist's turn: call a tool for each thing asked, then report what the tools said."""

import re

from retinue.core.names import SUPERVISOR
from retinue.models.local.arguments import Missing, fill
from retinue.models.local.choosing import OTHER, weigh
from retinue.models.local.english import (
    asks_for_writing,
    clauses,
    is_demand,
    is_statement,
    says,
    terms,
)
from retinue.models.local.job import Call, Function, Job
from retinue.models.local.plans import conclude, delegation
from retinue.models.local.programs import program
from retinue.models.local.prose import compose
from retinue.models.local.queries.analyst import Unanswerable, analyse
from retinue.models.local.reporting import report
from retinue.models.local.runtime import Session
from retinue.models.local.staffing import Staffing, Step

_MOST_PARTS = 4
# The task was given to this agent, so one of its tools very likely applies.
_NO_TOOL = 0.02
_BEYOND_DOUBT = 0.9
# Tools with a helper of their own, and the others that it stands in for or calls itself.
_TRADES = {
    "sql": ("chart",),
    "exec_python": ("python_input", "read_file", "write_file", "edit_file", "list_files"),
}


def work(session: Session, job: Job) -> Call | None:
    if done := [outcome for outcome in job.calls_to("delegate") if not outcome.failed]:
        session.emit(conclude(done[-1]))
        return None
    if not job.outcomes and (call := _share(session, job)):
        return call
    if job.tools:
        return use_tools(session, job)
    if not job.outcomes and (steps := _orders(session, job)):
        return delegation(steps)
    compose(session, job)
    return None


def use_tools(session: Session, job: Job) -> Call | None:
    if job.calls_to("sql") or ("sql" in job.tools and job.calls_to("chart")):
        return analyse(session, job)
    if job.calls_to("exec_python"):
        return program(session, job)
    chosen = _choose(session, job)
    if not chosen:
        return _without_tools(session, job)
    if "sql" in chosen and not job.work:
        try:
            return analyse(session, job)
        except Unanswerable as reason:
            return _give_back(session, job, str(reason))
    chosen.pop("sql", None)
    if list(chosen) == ["exec_python"]:
        return program(session, job)
    for name, text in chosen.items():
        if job.calls_to(name):
            call = _second_try(session, job, name, text)
        else:
            call = _first_try(session, job, name, text)
        if call:
            return call
    report(session, job)
    return None


def _first_try(session: Session, job: Job, name: str, text: str) -> Call | None:
    try:
        return fill(session, job.tools[name], text, job)
    except Missing as missing:
        # "It will not start" reports a problem; a tool that needs no details can look into it.
        ready = {n: tool for n, tool in job.tools.items() if not tool.parameters.get("required")}
        if ready and not job.outcomes and is_statement(text):
            other = _best_tool(session, ready, text, _NO_TOOL)
            if other != OTHER:
                return fill(session, ready[other], text, job)
        if job.may_ask:
            return Call("ask_user", {"question": missing.question})
        session.emit(f"I cannot go on without knowing this. {missing.question}\n\n")
        return None


def _second_try(session: Session, job: Job, name: str, text: str) -> Call | None:
    first, *later = job.calls_to(name)
    if later or not first.failed:
        return None
    try:
        call = fill(session, job.tools[name], text, job, failure=first)
    except Missing:
        return None
    return None if call == first.call else call


def _choose(session: Session, job: Job) -> dict[str, str]:
    """The tools that the task calls for, each with the words that call for it."""
    for lead, aids in _TRADES.items():
        if lead in job.tools and job.tools.keys() <= {lead, *aids}:
            return {lead: job.text}
    tools = {n: tool for n, tool in job.tools.items() if n != "chart" or "sql" not in job.tools}
    # A statement beside a demand is its background, and calls for no tool of its own.
    demands = list(filter(is_demand, clauses(job.situation.brief or job.situation.request)))
    if len(tools) > 1 and 1 < len(demands) <= _MOST_PARTS:
        chosen = {_best_tool(session, tools, demand, 1.0): demand for demand in demands}
        chosen.pop(OTHER, None)
        if len(chosen) > 1:
            return {name: " ".join([demand, *job.answers]) for name, demand in chosen.items()}
    if job.work:
        return {job.work[0].call.name: job.text}
    name = _best_tool(session, tools, job.text, _NO_TOOL)
    return {} if name == OTHER else {name: job.text}


def _best_tool(session: Session, tools: dict[str, Function], text: str, doubt: float) -> str:
    options = {name: tool.description or " ".join(terms(name)) for name, tool in tools.items()}
    chances = weigh(session, text, options, {OTHER: doubt})
    return max(chances, key=chances.__getitem__)


def _share(session: Session, job: Job) -> Call | None:
    """A router may give one agent a request that is work for several."""
    situation = job.situation
    if situation.brief or situation.handoffs or not situation.colleagues:
        return None
    if not asks_for_writing(job.text) and sum(map(is_demand, clauses(job.text))) < 2:
        return None
    steps = _staffing(session, job).plan(job.text)
    if steps and all(step.agent in job.reach("delegate") for step in steps):
        return delegation(steps)
    if steps and "handoff" in job.functions:
        return Call("handoff", {"agent": SUPERVISOR, "note": "This takes several specialists."})
    return None


def _orders(session: Session, job: Job) -> list[Step]:
    """A lead with no tools works through the agents that its instructions name, or the best one."""
    team = job.reach("delegate")
    if not team or job.situation.results:
        return []
    phrases = re.split(r"[.,;\n]| and ", job.situation.instructions)
    named = {name: p.strip() for p in phrases for name in team if says(p, re.escape(name))}
    if named:
        return [Step(name, f"{job.text} ({phrase})") for name, phrase in named.items()]
    staffing = Staffing(session, team, job.situation.files)
    steps = staffing.plan(job.text)
    agent = None if steps else staffing.pick(job.text)
    return [Step(agent, job.text)] if agent in team else steps


def _without_tools(session: Session, job: Job) -> Call | None:
    others = job.reach("handoff")
    if others and not job.situation.handoffs and not job.calls_to("handoff"):
        agent = _staffing(session, job).pick(job.text, _BEYOND_DOUBT)
        if agent in others:
            return Call("handoff", {"agent": agent, "note": "None of my tools fits this."})
    compose(session, job)
    return None


def _give_back(session: Session, job: Job, reason: str) -> Call | None:
    if "handoff" in job.functions and job.situation.agent != SUPERVISOR and not job.outcomes:
        return Call("handoff", {"agent": SUPERVISOR, "note": reason})
    session.emit(reason)
    return None


def _staffing(session: Session, job: Job) -> Staffing:
    situation = job.situation
    team = {**situation.colleagues, situation.agent: situation.description}
    team.pop(SUPERVISOR, None)
    return Staffing(session, team, situation.files)
