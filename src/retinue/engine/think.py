"""The model step: bring the agent up to date, ask its model, and weigh any answer."""

from retinue.core.events import Assigned, Briefed
from retinue.core.task_record import TaskRecord
from retinue.engine import monitor
from retinue.engine.actions.context import context_briefing
from retinue.engine.actions.messages import deliver_messages
from retinue.engine.answer import result_briefing, weigh_answer, with_result_schema
from retinue.engine.calling import ModelGaveUp, call_model
from retinue.engine.prompts.colleagues import MOST_LISTED, SHORTLIST, declared_reach, likeliest
from retinue.engine.prompts.prompt import build_prompt
from retinue.engine.prompts.room import MOST_SQUEEZES, briefed_window, current_window, room_in
from retinue.engine.prompts.summary import summarise_if_long
from retinue.engine.prompts.wording import server_heading
from retinue.engine.routing import fall_back
from retinue.engine.session import Session, TaskEnded
from retinue.toolkit.tool import Offer


async def think(session: Session, task: TaskRecord) -> None:
    if task.agent in session.roster.pools:
        _assign(session, task)
    member = session.staff[task.agent]
    session.count_towards_load(task, member)
    offer = await session.equipment.fetch_tools(member)
    window = await current_window(session, task)
    if task.briefed is None:
        await _brief(session, task, offer, window)
    elif window != briefed_window(task):  # it was resumed on another model, or failed over to one
        async with session.journal.exclusive():
            session.add(task, task.briefed.model_copy(update={"window": window}))
    if task.last_turn is None or task.last_turn.calls:
        match monitor.review(task, session.limits.turns):
            case monitor.Finding("fall_back"):
                return await fall_back(session, task)
            case monitor.Finding("stop", reason):
                raise TaskEnded("stopped", reason)
            case monitor.Finding("warn", warning):
                session.tell(task, "warning", warning)
        for lost in session.equipment.lost_by(task, member):
            session.tell(task, "restart", lost)
        async with session.journal.exclusive():
            deliver_messages(session, task)
        await (member.guest.take_turn if member.guest else _take_turn)(session, task)
    if task.last_turn and not task.last_turn.calls:
        await weigh_answer(session, task, task.last_turn)
    return None


async def _take_turn(session: Session, task: TaskRecord) -> None:
    await summarise_if_long(session, task)
    workload = session.staff[task.agent].workload
    can_fail_over = bool(_untried(session, task))
    try:
        prompt = with_result_schema(session, task, build_prompt(session, task))
        await call_model(session, task, prompt, patient=not can_fail_over)
    except ModelGaveUp as gave_up:
        if gave_up.failure.overflow and task.overflows <= MOST_SQUEEZES:
            return  # the next step's prompt is shorter
        workload.mark(healthy=False)
        if not can_fail_over:
            raise
        _assign(session, task)
    else:
        workload.mark(healthy=True)


def _untried(session: Session, task: TaskRecord) -> list[str]:
    return [name for name in session.roster.pools.get(task.addressee, ()) if name not in task.tried]


def _assign(session: Session, task: TaskRecord) -> None:
    session.add(task, Assigned(to=session.roster.pick(task.id, _untried(session, task))))


async def _brief(session: Session, task: TaskRecord, offer: Offer, window: int) -> None:
    member, briefings = session.staff[task.agent], {"unavailable": "\n".join(offer.problems)}
    for server, text in offer.instructions.items():
        briefings[f"mcp:{server}"] = f"{server_heading(server)}{text}"
    for tool in list(member.tools.values()):
        if tool.brief:
            try:
                briefings[tool.name] = await tool.brief(await session.tool_context(task))
            except Exception as error:
                briefings[tool.name] = f"The {tool.name} tool reports a problem: {error}"
    shortlist = None
    if member.delegates and len(reach := declared_reach(session, task)) > MOST_LISTED:
        shortlist = await likeliest(session, task.brief, reach, SHORTLIST)
    async with session.journal.exclusive():
        briefings["read_context"] = context_briefing(session, task, room_in(window))
        briefings["result_type"] = result_briefing(session, task)
        given = {key: text for key, text in briefings.items() if text}
        session.add(task, Briefed(briefings=given, shortlist=shortlist, window=window))
