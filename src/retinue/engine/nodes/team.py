"""The team graph's nodes. A host may enter at any of them, so each first opens the run."""

from typing import Any

from retinue.core.internals import Graph
from retinue.core.names import SUPERVISOR
from retinue.engine.host.opening import enter_node
from retinue.engine.nodes.agent import run_agent
from retinue.engine.nodes.clarify import clarify
from retinue.engine.nodes.fanout import run_subtask
from retinue.engine.nodes.updates import Update, subtasks_update, team_update
from retinue.engine.state import TaskInput
from retinue.engine.steps.take import take_step
from retinue.engine.wiring.roster import Roster

State = dict[str, Any]


class TeamNodes:
    def __init__(self, roster: Roster, agent_graph: Graph) -> None:
        self._roster, self._agent_graph = roster, agent_graph

    async def supervisor(self, state: State) -> Update:
        """Route the request. Where that takes a model, the supervisor works like any agent."""
        invocation = await enter_node(self._roster, SUPERVISOR)
        record = invocation.session.record
        if record.root.agent == SUPERVISOR and (record.started.planned or not record.routes):
            await take_step(invocation.session.step(record.root), "model")
        if record.root.agent == SUPERVISOR:
            await run_agent(invocation, record.root, self._agent_graph)
        await invocation.commit()
        return team_update(invocation, state, sends=record.root.agent == SUPERVISOR)

    async def specialist(self, state: State) -> Update:
        invocation = await enter_node(self._roster, "specialist")
        root = invocation.session.record.root
        if root.addressee == state["agent"]:  # else this step has been taken, and is run again
            await run_agent(invocation, root, self._agent_graph)
        await invocation.commit()
        return team_update(invocation, state, sends=False)

    async def handoff(self, state: State) -> Update:
        invocation = await enter_node(self._roster, "handoff")
        await invocation.commit()
        update = team_update(invocation, state, sends=False)
        return {"agent": invocation.session.record.root.addressee, **update}

    async def clarify(self, state: TaskInput) -> Update:
        await enter_node(self._roster, "clarify")
        await clarify(state)
        return {"questions": {"answered": state["question"]}}

    async def subtask(self, state: TaskInput) -> Update:
        invocation = await enter_node(self._roster, "subtask")
        await run_subtask(state, self._agent_graph)
        return subtasks_update(invocation, state.get("group") or [state["task"]])

    async def join(self, state: State) -> Update:
        """Bring the state up to date with what the subtasks have spent, written and asked."""
        invocation = await enter_node(self._roster, "join")
        await invocation.commit()
        return team_update(invocation, state, sends=False)
