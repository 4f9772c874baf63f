"""The team graph's nodes and conditional edges."""

from typing import Any

from langchain_core.messages import LC_ID_PREFIX, AIMessage
from langgraph.graph import END
from langgraph.types import Send

from retinue.core.names import SUPERVISOR
from retinue.core.outcome import outcome_of, partial_answer
from retinue.core.task_record import TaskRecord
from retinue.core.views import work_so_far
from retinue.engine.agent_graph import agent_graph
from retinue.engine.clarify import clarify, send_questions
from retinue.engine.fanout import carry, run_subtask, send_subtasks
from retinue.engine.host import Host, checkpointed, is_watched, locate
from retinue.engine.hosting import begin_hosted, reopen_hosted
from retinue.engine.runtime.due import next_step
from retinue.engine.runtime.session import Session
from retinue.engine.state import QuestionState, SubtaskState, TaskState, TeamState, state_of
from retinue.engine.steps.work import take_step, work_on
from retinue.engine.wiring.roster import Roster

Update = dict[str, Any]


class TeamNodes:
    """A host may enter at any of these, so each first makes sure that the run is open."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    async def supervisor(self, state: TeamState) -> Update:
        request = state["messages"][-1].id if state["messages"] else None
        opened = Host.current().session
        hosted = opened is None or opened.hosted
        if hosted and (request is None or request != state.get("request")):
            await begin_hosted(self._roster, state["messages"], state.get("run"))
        session = await self._session(state)
        root = session.record.root
        if root.agent == SUPERVISOR:
            await work_on(session.step(root))
        return {"request": request, **await _progress(session, root)}

    async def specialist(self, state: TaskState) -> Update:
        session = await self._session(state)
        if session.record.root.addressee == state["agent"]:  # else a host runs this step again
            await carry(session, session.record.root, agent_graph)
        return await _progress(session, session.record.root)

    async def handoff(self, state: TaskState) -> Update:
        session = await self._session(state)
        return {"agent": session.record.root.addressee}

    async def clarify(self, state: QuestionState) -> None:
        await self._session(state)
        await clarify(state)

    async def subtask(self, state: SubtaskState) -> None:
        await self._session(state)
        await run_subtask(state, agent_graph)

    async def join(self, state: TaskState) -> None:
        session = await self._session(state)
        await take_step(session.step(session.record.root), "tools")

    async def _session(self, state: TaskState) -> Session:
        return Host.current().session or await reopen_hosted(self._roster, state["run"])


async def after_supervisor(state: TaskState) -> str | list[Send]:
    session, root = locate(state)
    step = next_step(session.record, root)
    if step == "end":
        return END
    if root.agent != SUPERVISOR:
        return root.addressee
    return (send_subtasks if step == "subtasks" else send_questions)(session, root)


async def after_specialist(state: TaskState) -> str:
    session, root = locate(state)
    return END if next_step(session.record, root) == "end" else "handoff"


async def after_handoff(state: TaskState) -> str:
    return state["agent"]


async def _progress(session: Session, root: TaskRecord) -> Update:
    await checkpointed()
    update: Update = {**state_of(session.record, root)}
    # `Team.run` reads the answer from the journal, so only onlookers need it as a message.
    if (
        is_watched(session)
        and next_step(session.record, root) == "end"
        and (ending := outcome_of(session.record))
    ):
        status, reason = ending
        text = (root.result and partial_answer(root)) or "\n\n".join(
            filter(None, [f"The run {status}. {reason}", work_so_far(root)])
        )
        # With the id of the reply that was streamed, a chat view shows the answer once.
        # A provider's own ids are not used, since a repeated one would replace an earlier answer.
        id = (root.last_turn.reply.id or "") if root.last_turn and status == "done" else ""
        about = {"run": session.record.id, "status": status, "reason": reason, "data": root.data}
        update["messages"] = [
            AIMessage(text, id=id if id.startswith(LC_ID_PREFIX) else None, response_metadata=about)
        ]
    return update
