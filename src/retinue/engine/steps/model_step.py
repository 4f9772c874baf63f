"""The model step: bring the agent up to date, ask its model, and weigh any answer."""

from retinue.core.events import Assigned, Briefed
from retinue.core.task_record import TaskRecord
from retinue.engine.actions.context import context_briefing
from retinue.engine.actions.messages import deliver_messages
from retinue.engine.prompts.colleagues import MOST_LISTED, SHORTLIST, declared_reach, likeliest
from retinue.engine.prompts.room import MOST_SQUEEZES, briefed_window, current_window, room_in
from retinue.engine.prompts.wording import server_heading
from retinue.engine.runtime import monitor
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.step import Step
from retinue.engine.runtime.view import RunView
from retinue.engine.steps.answer import result_briefing, weigh_answer, with_result_schema
from retinue.engine.steps.calling import ModelGaveUp, call_model
from retinue.engine.steps.external import take_external_turn
from retinue.engine.steps.prompt import build_prompt
from retinue.engine.steps.routing import fall_back
from retinue.engine.steps.summary import summarise_if_long
from retinue.toolkit.tool import Offer


async def model_step(step: Step) -> None:
    task = step.task
    if task.agent in step.view.roster.pools:
        _assign(step)
    member = step.member
    step.scheduler.count_load(task, member.workload)
    offer = await step.resources.fetch_tools(member)
    window = await current_window(step.view, task)
    if task.briefed is None:
        await _brief(step, offer, window)
    elif window != briefed_window(task):  # it was resumed on another model, or failed over to one
        async with step.journal.exclusive():
            step.add(task.briefed.model_copy(update={"window": window}))
    if task.last_turn is None or task.last_turn.calls:
        match monitor.review(task, step.view.limits.turns):
            case monitor.Finding("fall_back"):
                return await fall_back(step)
            case monitor.Finding("stop", reason):
                raise TaskEnded("stopped", reason)
            case monitor.Finding("warn", warning):
                step.tell("warning", warning)
        for lost in step.resources.restart_notices(task, member):
            step.tell("restart", lost)
        async with step.journal.exclusive():
            deliver_messages(step)
        await (take_external_turn if member.is_external else _take_turn)(step)
    if task.last_turn and not task.last_turn.calls:
        await weigh_answer(step, task.last_turn)
    return None


async def _take_turn(step: Step) -> None:
    task = step.task
    await summarise_if_long(step)
    workload = step.member.workload
    can_fail_over = bool(_untried(step.view, task))
    try:
        prompt = with_result_schema(step.view, task, build_prompt(step.view, task))
        await call_model(step, prompt, patient=not can_fail_over)
    except ModelGaveUp as gave_up:
        if gave_up.failure.overflow and task.overflows <= MOST_SQUEEZES:
            return  # the next step's prompt is shorter
        workload.mark(healthy=False)
        if not can_fail_over:
            raise
        _assign(step)
    else:
        workload.mark(healthy=True)


def _untried(view: RunView, task: TaskRecord) -> list[str]:
    return [name for name in view.roster.pools.get(task.addressee, ()) if name not in task.tried]


def _assign(step: Step) -> None:
    step.add(Assigned(to=step.view.roster.pick(step.task.id, _untried(step.view, step.task))))


async def _brief(step: Step, offer: Offer, window: int) -> None:
    member, briefings = step.member, {"unavailable": "\n".join(offer.problems)}
    for server, text in offer.instructions.items():
        briefings[f"mcp:{server}"] = f"{server_heading(server)}{text}"
    for tool in list(member.tools.values()):
        if tool.brief:
            try:
                briefings[tool.name] = await tool.brief(await step.tool_context())
            except Exception as error:
                briefings[tool.name] = f"The {tool.name} tool reports a problem: {error}"
    shortlist = None
    if member.delegates and len(reach := declared_reach(step.view, step.task)) > MOST_LISTED:
        shortlist = await likeliest(step.view, step.task.brief, reach, SHORTLIST)
    async with step.journal.exclusive():
        briefings["read_context"] = context_briefing(step, room_in(window))
        briefings["result_type"] = result_briefing(step.view, step.task)
        given = {key: text for key, text in briefings.items() if text}
        step.add(Briefed(briefings=given, shortlist=shortlist, window=window))
