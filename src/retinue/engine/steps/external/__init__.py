"""External agents: specialists that are graphs or remote agents, and have no model of ours.

Each kind is imported only by a team that has one.
"""

import asyncio
from collections.abc import Mapping

from retinue.core.events import RecordedCall
from retinue.core.record import RunRecord
from retinue.engine.runtime.step import Step
from retinue.engine.steps.reuse import note_inner_call, reuse_answer
from retinue.engine.steps.user_code import UserCode
from retinue.engine.wiring.member import Member

EXTERNAL_TURN = "external_turn"
"""The key of the stand-in that takes these agents' turns in a replay."""


async def take_external_turn(step: Step) -> None:
    """Journal the agent's answer or its questions, or raise `TaskEnded`."""
    agent = step.member.agent
    if await reuse_answer(step):
        return
    if recorded := step.view.roster.stand_ins.get(EXTERNAL_TURN):
        await recorded(step)
    elif agent.a2a:
        from retinue.engine.steps.external.remote import take_remote_turn

        await take_remote_turn(step, agent.a2a)
    else:
        from retinue.engine.steps.external.graph import GraphTurn

        await GraphTurn(UserCode(step), getattr(agent.graph, "graph", agent.graph)).take()
    if (turn := step.task.last_turn) and not step.task.missing:
        asked = {"task": step.task.brief}
        call = RecordedCall(
            name=f"agent:{step.task.agent}", arguments=asked, result=turn.reply.text
        )
        await note_inner_call(step, call)


async def cancel_remote_tasks(members: Mapping[str, Member], record: RunRecord) -> None:
    """End what a cancelled run has left open, also if no process was at work on it."""
    left = [
        (member.agent.a2a, task.remote.id)
        for task in record.tasks.values()
        if task.status == "cancelled" and task.remote
        if (member := members.get(task.agent)) and member.agent.a2a
    ]
    if left:
        from retinue.engine.steps.external.remote import cancel_remote_task

        await asyncio.gather(*(cancel_remote_task(*each) for each in left))
