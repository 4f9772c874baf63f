"""The subgraph in which every task is worked on. It is compiled once; the agent is data.

START -> model <-> tools -+-> Send x N -> subtask -> tools
           |              +-> clarify (interrupt) -> tools
           +-> END
"""

from collections.abc import Callable
from functools import cache

from langgraph.graph import END, START, StateGraph

from retinue.core.internals import Graph, as_subclass
from retinue.core.task_record import TaskRecord
from retinue.engine.host.graphs import ReadOnlyGraph
from retinue.engine.host.invocation import Invocation
from retinue.engine.nodes.agent import model, run_agent, tools
from retinue.engine.nodes.clarify import clarify
from retinue.engine.nodes.edges import what_next
from retinue.engine.nodes.fanout import run_subtask
from retinue.engine.runtime.session import Session
from retinue.engine.state import AgentState, Nothing, TaskInput


@cache
def agent_graph() -> Graph:
    async def subtask(state: TaskInput) -> None:
        await run_subtask(state, agent_graph())

    graph = StateGraph(AgentState, output_schema=Nothing)
    for node in (model, tools, subtask, clarify):
        graph.add_node(node)
    graph.add_conditional_edges(START, what_next, ["model", "tools", "subtask", "clarify", END])
    graph.add_conditional_edges("model", what_next, ["model", "tools", "subtask", "clarify", END])
    graph.add_conditional_edges("tools", what_next, ["model", "subtask", "clarify", END])
    graph.add_edge("subtask", "tools")
    graph.add_edge("clarify", "tools")
    return as_subclass(graph.compile(name="agent"), ReadOnlyGraph)


async def advance(session: Session, task: TaskRecord, keeps: Callable[[], bool]) -> None:
    """Run a task's subgraph on a cluster, until the task must wait or `keeps` turns false."""
    await run_agent(Invocation(session, keeps=keeps), task, agent_graph(), on_its_own=True)
