"""One invocation of the team graph, and the session that its nodes share."""

import asyncio
from types import TracebackType
from typing import Self

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from retinue.core.callbacks import inherited_handlers
from retinue.core.task_record import TaskRecord
from retinue.engine.runtime.session import Session
from retinue.engine.state import TaskState

# LangGraph leaves keys with this prefix out of checkpoints and debug streams.
HOST = "__pregel_retinue_host"

# The team's limits bound a run, so LangGraph's own count of steps must not end it first.
NO_STEP_LIMIT = 1_000_000


class Host:
    def __init__(self, session: Session | None = None) -> None:
        self.session = session
        self.opening = asyncio.Lock()

    @staticmethod
    def current() -> "Host":
        host: Host = get_config()["configurable"][HOST]
        return host

    def config(self, base: RunnableConfig | None = None) -> RunnableConfig:
        base = base or {}
        return {
            **base,
            "recursion_limit": NO_STEP_LIMIT,
            "configurable": {**base.get("configurable", {}), HOST: self},
        }

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self.session:
            await self.session.close(None if isinstance(error, GraphBubbleUp) else error)


def locate(state: TaskState) -> tuple[Session, TaskRecord]:
    session = Host.current().session
    assert session is not None
    return session, session.record.tasks[state["task"]]


def is_watched(session: Session) -> bool:
    """Whether a host or a tracer such as LangSmith would show the graph's steps."""
    return session.hosted or bool(inherited_handlers())


async def checkpointed() -> None:
    """Call before a node's end that a host will not run again: its journal must not lag behind."""
    if (session := Host.current().session) and session.hosted:
        await session.journal.commit()
