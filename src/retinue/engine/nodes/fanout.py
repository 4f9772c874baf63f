"""What a node does with a subtask that it is sent.

All of a plan is sent at once, since LangGraph would make each wave wait for its slowest member.
Each subtask then waits for its own needs.
"""

import asyncio
import contextvars
from contextlib import suppress
from functools import cache

from langgraph.errors import GraphInterrupt
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from retinue.core.collector import rare_collections
from retinue.core.internals import Graph
from retinue.core.task_record import TaskRecord
from retinue.engine.host.invocation import Invocation
from retinue.engine.nodes.agent import run_agent
from retinue.engine.runtime.due import OWN_STEPS, next_step, skip_reason
from retinue.engine.runtime.session import Session
from retinue.engine.state import Nothing, TaskInput


async def run_subtask(sent: TaskInput, agent_graph: Graph) -> None:
    invocation = Invocation.current()
    if sent.get("group"):
        with rare_collections:
            return await _run_group(invocation.session, sent, agent_graph)
    # A fork that starts again from an edited request has none of the original's subtasks.
    if task := invocation.session.record.tasks.get(sent["task"]):
        if added := invocation.session.scheduler.added.get(task.id):
            await asyncio.shield(added)
        await _advance(invocation, task, agent_graph)
        await invocation.commit()
    return None


async def _run_group(session: Session, sent: TaskInput, agent_graph: Graph) -> None:
    """Send a group of subtasks. A send takes memory, so rows are sent only when they are next."""
    record, tasks = session.record, [*filter(None, map(session.record.tasks.get, sent["group"]))]
    if all(task.created.row for task in tasks):
        due = [task for task in tasks if next_step(record, task) in OWN_STEPS]
        await session.scheduler.slots.line_up([] if any(task.needs for task in tasks) else due)
        if record.halted:
            for task in due:
                session.scheduler.release(task)
            return
    await _group_graph(agent_graph).ainvoke(sent)


def start_added_task(session: Session, task: TaskRecord, agent_graph: Graph) -> None:
    """Start a task that joined a live run. Its questions wait until its parent sends it again."""

    async def work() -> None:
        with suppress(GraphInterrupt):
            await _advance(Invocation(session), task, agent_graph, on_its_own=True)

    scheduler = session.scheduler
    scheduler.added[task.id] = scheduler.loop.create_task(work(), context=contextvars.Context())


async def _advance(
    invocation: Invocation, task: TaskRecord, agent_graph: Graph, *, on_its_own: bool = False
) -> None:
    session = invocation.session
    try:
        for need in task.needs:
            if not need.ended:
                await session.scheduler.settled[need.id].wait()
        if task.ended or session.record.halted:
            return
        if reason := skip_reason(task):
            session.step(task).finish("skipped", error=reason)
        elif all(need.ended for need in task.needs):
            if next_step(session.record, task) in OWN_STEPS:
                await session.scheduler.start(task)  # waiting inside a subgraph takes more memory
            await run_agent(invocation, task, agent_graph, on_its_own=on_its_own)
        elif invocation.waits_for_answers():
            # A need waits for a person. Ending like this, the subtask is sent again on resume.
            raise GraphInterrupt
    finally:
        session.scheduler.release(task)
        if not task.ended or task.id in session.scheduler.settled:
            session.scheduler.settled[task.id].set()


@cache
def _group_graph(agent_graph: Graph) -> Graph:
    async def send(sent: TaskInput) -> list[Send]:
        return [Send("subtask", {"task": id}) for id in sent["group"]]

    async def subtask(state: TaskInput) -> None:
        await run_subtask(state, agent_graph)

    graph = StateGraph(TaskInput, output_schema=Nothing).add_node(subtask)
    return graph.add_conditional_edges(START, send, ["subtask"]).compile(name="group")
