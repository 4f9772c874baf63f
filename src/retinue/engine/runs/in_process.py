"""The default engine: the whole run is one invocation of the team graph, in this process."""

from functools import cached_property
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph

from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread
from retinue.engine.agent_graph import agent_graph
from retinue.engine.host.invocation import Invocation
from retinue.engine.nodes.fanout import start_added_task
from retinue.engine.runtime.session import Session
from retinue.engine.team_graph import build_team_graph
from retinue.engine.wiring.roster import Roster
from retinue.storage.journal import Journal
from retinue.storage.store import Store


class InProcess:
    works_elsewhere = False

    def __init__(self, roster: Roster, store: Store) -> None:
        self.roster, self.store = roster, store

    @cached_property
    def _graph(self) -> CompiledStateGraph[Any, Any, Any, Any]:
        return build_team_graph(self.roster)

    async def prepare(self) -> None:
        for connection in self.roster.connections:
            await connection.client()
        if "_graph" not in vars(self):  # compiling a large team would hold up the loop
            await in_thread(lambda: self._graph)

    async def roster_for(self, record: RunRecord | None) -> Roster:
        return self.roster

    def journal(self, record: RunRecord) -> Journal:
        return Journal(self.store, record, self.roster.redactor())

    def take_on(self, session: Session, task: TaskRecord) -> None:
        start_added_task(session, task, agent_graph())

    async def call_off(self, record: RunRecord) -> None:
        """Do nothing, since a run in this process leaves nothing elsewhere."""

    async def work(self, session: Session) -> None:
        started = session.record.started
        config: RunnableConfig = {
            "run_name": "retinue",
            "metadata": {"retinue_run": started.run, "thread_id": started.thread},
        }
        request = {"messages": [HumanMessage(started.request)]}
        await self._graph.ainvoke(request, Invocation(session).config(config))
