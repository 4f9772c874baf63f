"""Sending out subtasks and questions, and the nodes that receive them.

All of a plan is sent at once, since LangGraph would make each wave wait for its slowest member.
Each subtask then waits on the session's board for its own needs.
"""

import asyncio
import contextvars
from collections.abc import Callable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel
from langgraph.types import Send, interrupt

from retinue.core.errors import InputError
from retinue.core.task_record import TaskRecord
from retinue.engine.host import Host, checkpointed, locate
from retinue.engine.session import Session
from retinue.engine.state import QuestionState, TaskState
from retinue.engine.steps import awaited_subtasks
from retinue.engine.user_answers import read_answer
from retinue.engine.work import skip_reason

AgentGraph = Callable[[], Pregel[Any, Any, Any, Any]]


def state_of(session: Session, task: TaskRecord) -> TaskState:
    return {"run": session.record.id, "task": task.id, "agent": task.addressee}


def send_subtasks(session: Session, task: TaskRecord) -> list[Send]:
    """Longest chain first."""
    subtasks = sorted(awaited_subtasks(session, task), key=lambda subtask: -subtask.created.rank)
    return [Send("subtask", state_of(session, subtask)) for subtask in subtasks]


def send_questions(session: Session, task: TaskRecord) -> list[Send]:
    return [
        Send("clarify", {**state_of(session, task), "question": q.id}) for q in task.open_questions
    ]


async def clarify(state: QuestionState) -> None:
    session, task = locate(state)
    asked = session.record.questions[state["question"]]
    shown = asked.question
    while asked.answer is None:
        await checkpointed()
        try:
            session.add(task, read_answer(asked.question, interrupt(shown.model_dump())))
        except InputError as error:
            shown = asked.question.model_copy(update={"text": f"{error} {asked.question.text}"})
    await checkpointed()


async def run_subtask(session: Session, task: TaskRecord, agent_graph: AgentGraph) -> None:
    if side_work := session.side_work.get(task.id):
        await asyncio.shield(side_work)
    await _advance(session, task, agent_graph)
    await checkpointed()


def start_side_work(session: Session, task: TaskRecord, agent_graph: AgentGraph) -> None:
    """Start a task that joined a live run. Its questions wait until its parent sends it again."""

    async def work() -> None:
        try:
            await _advance(session, task, agent_graph, Host(session))
        except GraphInterrupt:
            return

    session.side_work[task.id] = session.loop.create_task(work(), context=contextvars.Context())


async def _advance(
    session: Session, task: TaskRecord, agent_graph: AgentGraph, host: Host | None = None
) -> None:
    settled = session.board[task.id]
    try:
        for need in task.needs:
            if not need.ended:
                await session.board[need.id].wait()
        if task.ended or session.record.halted:
            return None
        if reason := skip_reason(task):
            return session.finish(task, "skipped", error=reason)
        if not all(need.ended for need in task.needs):
            # A need waits for a person. Ending like this, the subtask is sent again on resume.
            raise GraphInterrupt
        if not task.transcript:
            await session.slots.claim(task)
        config: RunnableConfig = {"run_name": task.agent}
        await agent_graph().ainvoke(
            state_of(session, task), host.config(config) if host else config
        )
    finally:
        session.rest(task)
        settled.set()
