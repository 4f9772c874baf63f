"""The subgraph in which every agent works. It is compiled once; the agent is data.

START -> model <-> tools -+-> Send x N -> subtask -> tools
           |              +-> clarify (interrupt) -> tools
           +-> END
"""

from functools import cache
from typing import Any

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Send

from retinue.engine.clarify import clarify, send_questions
from retinue.engine.fanout import run_subtask, send_subtasks
from retinue.engine.host import locate
from retinue.engine.runtime.due import next_step
from retinue.engine.state import Nothing, SubtaskState, TaskState
from retinue.engine.steps.work import take_step


async def model(state: TaskState) -> None:
    session, task = locate(state)
    await take_step(session.step(task), "model")


async def tools(state: TaskState) -> None:
    session, task = locate(state)
    await take_step(session.step(task), "tools")


async def subtask(state: SubtaskState) -> None:
    await run_subtask(state, agent_graph)


async def what_next(state: TaskState) -> str | list[Send]:
    session, task = locate(state)
    if task.parent is None and task.addressee != state["agent"]:
        return END  # handed off: the team graph takes it to its next specialist
    match step := next_step(session.record, task):
        case "subtasks":
            return send_subtasks(session, task)
        case "questions":
            return send_questions(session, task)
    return END if step == "end" else step


@cache
def agent_graph() -> CompiledStateGraph[Any, Any, Any, Any]:
    graph = StateGraph(TaskState, output_schema=Nothing)
    for node in (model, tools, subtask, clarify):
        graph.add_node(node)
    graph.add_conditional_edges(START, what_next, ["model", "tools", "subtask", "clarify", END])
    graph.add_conditional_edges("model", what_next, ["model", "tools", "subtask", "clarify", END])
    graph.add_conditional_edges("tools", what_next, ["model", "subtask", "clarify", END])
    graph.add_edge("subtask", "tools")
    graph.add_edge("clarify", "tools")
    return graph.compile(name="agent")
