"""Sending out a plan's subtasks, and what the node that receives one does.

All of a plan is sent at once, since LangGraph would make each wave wait for its slowest member.
Each subtask then waits on the session's board for its own needs.
"""

import asyncio
import contextvars
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Send

from retinue.core.task_record import TaskRecord
from retinue.engine.host import Host, checkpointed, is_watched, locate
from retinue.engine.runtime.due import OWN_STEPS, awaited_subtasks, next_step, skip_reason
from retinue.engine.runtime.session import Session
from retinue.engine.state import Nothing, SubtaskState, state_of
from retinue.engine.steps.work import work_on

AgentGraph = Callable[[], Pregel[Any, Any, Any, Any]]

# LangGraph goes over all of a step's sends each time that one ends, so a wide plan is sent in
# groups, each of which sends its own.
GROUP = 128


def send_subtasks(session: Session, task: TaskRecord) -> list[Send]:
    """Longest chain first."""
    subtasks = sorted(
        awaited_subtasks(session.record, task), key=lambda subtask: -subtask.created.rank
    )
    if len(subtasks) <= GROUP:
        return _send_each(session, subtasks)
    ids, parent = [subtask.id for subtask in subtasks], state_of(session.record, task)
    groups = (ids[start : start + GROUP] for start in range(0, len(ids), GROUP))
    return [Send("subtask", {**parent, "group": group}) for group in groups]


async def run_subtask(state: SubtaskState, agent_graph: AgentGraph) -> None:
    if state.get("group"):
        await _group_graph(agent_graph).ainvoke(state)
        return
    session, task = locate(state)
    if side_work := session.scheduler.added.get(task.id):
        await asyncio.shield(side_work)
    await _advance(session, task, agent_graph)
    await checkpointed()


def start_side_work(session: Session, task: TaskRecord, agent_graph: AgentGraph) -> None:
    """Start a task that joined a live run. Its questions wait until its parent sends it again."""

    async def work() -> None:
        try:
            await _advance(session, task, agent_graph, Host(session).config())
        except GraphInterrupt:
            return

    session.scheduler.added[task.id] = session.scheduler.loop.create_task(
        work(), context=contextvars.Context()
    )


async def carry(
    session: Session,
    task: TaskRecord,
    agent_graph: AgentGraph,
    config: RunnableConfig | None = None,
) -> None:
    """Run the agent's subgraph on the task, until a subtask ends or the root is handed on.

    Each step is a node for whoever looks on. With nobody, the graph is entered only to fan out
    or to ask, since that costs more than all else that most tasks do.
    """
    state = state_of(session.record, task)
    while not is_watched(session) and next_step(session.record, task) in OWN_STEPS:
        await work_on(session.step(task))
        if task.parent is None and task.addressee != state["agent"]:
            return
    if next_step(session.record, task) != "end":
        await agent_graph().ainvoke(state, {**(config or {}), "run_name": task.agent})


async def _advance(
    session: Session,
    task: TaskRecord,
    agent_graph: AgentGraph,
    config: RunnableConfig | None = None,
) -> None:
    settled = session.scheduler.settled[task.id]
    try:
        for need in task.needs:
            if not need.ended:
                await session.scheduler.settled[need.id].wait()
        if task.ended or session.record.halted:
            return None
        if reason := skip_reason(task):
            return session.step(task).finish("skipped", error=reason)
        if not all(need.ended for need in task.needs):
            # A need waits for a person. Ending like this, the subtask is sent again on resume.
            raise GraphInterrupt
        await carry(session, task, agent_graph, config)
    finally:
        session.scheduler.release(task)
        settled.set()


def _send_each(session: Session, subtasks: Sequence[TaskRecord]) -> list[Send]:
    return [Send("subtask", state_of(session.record, subtask)) for subtask in subtasks]


@cache
def _group_graph(agent_graph: AgentGraph) -> Pregel[Any, Any, Any, Any]:
    async def send(state: SubtaskState) -> list[Send]:
        session, _ = locate(state)
        return _send_each(session, [session.record.tasks[id] for id in state["group"]])

    async def subtask(state: SubtaskState) -> None:
        await run_subtask(state, agent_graph)

    graph = StateGraph(SubtaskState, output_schema=Nothing).add_node(subtask)
    return graph.add_conditional_edges(START, send, ["subtask"]).compile(name="group")
