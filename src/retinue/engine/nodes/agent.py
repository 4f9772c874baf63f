"""The agent subgraph's `model` and `tools` nodes, and running that subgraph on a task."""

from typing import Any

from langchain_core.runnables import RunnableConfig

from retinue.core.internals import Graph
from retinue.core.names import SUPERVISOR
from retinue.core.task_record import TaskRecord
from retinue.engine.host.invocation import Invocation
from retinue.engine.nodes.updates import agent_update, due_for
from retinue.engine.runtime.due import OWN_STEPS, StepName, next_step
from retinue.engine.state import AgentState, NextStep
from retinue.engine.steps.take import take_step


async def run_agent(
    invocation: Invocation, task: TaskRecord, graph: Graph, *, on_its_own: bool = False
) -> None:
    """Run the subgraph until a subtask ends, the root task changes hands, or either must wait.

    It is a subgraph of the current node, unless it is run `on_its_own`.
    """
    due = _due_here(invocation, task, task.addressee)
    if due["step"] != "end":
        state = {"task": task.id, "due": due, **agent_update(invocation, task, None)}
        config: RunnableConfig = {"run_name": task.agent}
        await graph.ainvoke(state, invocation.config(config) if on_its_own else config)


async def model(state: AgentState) -> dict[str, Any]:
    return await _take(state, "model")


async def tools(state: AgentState) -> dict[str, Any]:
    return await _take(state, "tools")


async def _take(state: AgentState, name: StepName) -> dict[str, Any]:
    invocation = Invocation.current()
    task = invocation.session.record.tasks[state["task"]]
    still_waits = next_step(invocation.session.record, task) == "subtasks"
    await take_step(invocation.session.step(task), name)
    # Subtasks that came back unfinished have a question that the team's state must show first.
    due = {"step": "end"} if still_waits else _due_here(invocation, task, state["agent"])
    return {**agent_update(invocation, task, state.get("cursor", 0)), "due": due}


def _due_here(invocation: Invocation, task: TaskRecord, holder: str) -> NextStep:
    """The task's next step, or "end" if that is not for this subgraph to take."""
    step, is_root = next_step(invocation.session.record, task), task.parent is None
    if is_root and task.addressee != holder:
        leaves = True
    elif invocation.keeps:
        leaves = step not in OWN_STEPS or task.addressee != holder or not invocation.keeps()
    elif is_root and holder == SUPERVISOR:  # the team graph sends its subtasks and questions
        leaves = step not in OWN_STEPS
    else:
        leaves = step == "questions" and invocation.must_show_questions(task)
    return {"step": "end"} if leaves else due_for(invocation.session, task, step)
