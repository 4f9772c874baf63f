"""The model step: bring the agent up to date, ask its model, and weigh any answer."""

from retinue.core.events import Assigned
from retinue.core.task_record import TaskRecord
from retinue.engine.actions.messages import deliver_messages
from retinue.engine.prompts.room import MOST_SQUEEZES, briefed_window, current_window
from retinue.engine.runtime import monitor
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.step import Step
from retinue.engine.runtime.view import RunView
from retinue.engine.steps.answer import weigh_answer
from retinue.engine.steps.answer_type import with_result_schema
from retinue.engine.steps.briefing import brief
from retinue.engine.steps.calling import ModelGaveUp, call_model
from retinue.engine.steps.effects import follow_results
from retinue.engine.steps.external import take_external_turn
from retinue.engine.steps.prompt import build_prompt
from retinue.engine.steps.recall import recall_calls
from retinue.engine.steps.routing import fall_back
from retinue.engine.steps.summary import summarise_if_long
from retinue.engine.steps.user_code import UserCode


async def model_step(step: Step) -> None:
    task = step.task
    if task.agent in step.view.roster.pools:
        _assign(step)
    member = step.member
    step.scheduler.count_load(task, member.workload)
    offer = await step.resources.fetch_tools(member)
    await recall_calls(step)
    window = await current_window(step.view, task)
    if task.briefed is None:
        await brief(UserCode(step), offer, window)
    elif window != briefed_window(task):  # it was resumed on another model, or failed over to one
        async with step.journal.exclusive():
            step.add(task.briefed.model_copy(update={"window": window}))
    if task.last_turn and await follow_results(UserCode(step)):
        return None
    if task.last_turn is None or task.last_turn.calls:
        listed = {*member.agent.repeatable}
        polled = [name for name, tool in member.tools.items() if listed and listed & tool.names]
        match monitor.review(task, step.view.limits.turns, polled):
            case monitor.Finding("fall_back"):
                return await fall_back(step)
            case monitor.Finding("stop", reason):
                raise TaskEnded("stopped", reason)
            case monitor.Finding("warn", warning):
                step.tell("warning", warning)
        if not member.is_external and (
            notice := monitor.last_turns_notice(task, step.view.limits.turns)
        ):
            step.tell("last_turns", notice)
        for lost in step.resources.restart_notices(task, member):
            step.tell("restart", lost)
        # An external agent that carries on from where it was would not read them until it answers.
        if not (task.paused or task.checkpoints or task.remote):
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
        if step.member.hooks.model_middleware:
            from retinue.engine.steps.middleware.models import WrappedTurn

            await WrappedTurn(UserCode(step), prompt, patient=not can_fail_over).take()
        else:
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
