"""One invocation of a graph, and the session that its nodes share."""

import asyncio
import math
from collections.abc import Callable
from contextlib import AsyncExitStack
from types import TracebackType
from typing import Self

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from retinue.core.callbacks import inherited_handlers
from retinue.core.internals import INVOCATION
from retinue.core.task_record import TaskRecord
from retinue.engine.runtime.session import Session

# The team's limits bound a run, so LangGraph's own count of steps must not end it first.
NO_STEP_LIMIT = 1_000_000


class Invocation:
    session: Session
    """The run's session. Under a host there is none until the first node has opened the run."""

    def __init__(
        self,
        session: Session | None = None,
        *,
        keeps: Callable[[], bool] | None = None,
        names_a_checkpoint: bool = False,
    ) -> None:
        if session:
            self.session = session
        self.hosted = session is None
        """Whether Studio or a user's graph runs it, rather than `Team.run` or a worker."""
        self.keeps = keeps
        """Says whether this process of a cluster may take the task's next step."""
        self.names_a_checkpoint = names_a_checkpoint
        """Whether the caller chose where to enter, rather than going on from the latest."""
        self.checkpoint: str | None = None
        """The team graph's checkpoint that the current step runs from."""
        self.shown: float = math.inf
        """The last event that the state at that checkpoint includes."""
        self.answerable: float = math.inf
        """The caller's answer can only be for a question among the first so many events."""
        self.request: str | None = None
        """The id of the user's last message."""
        self.opening = asyncio.Lock()
        self.held = AsyncExitStack()
        """What is let go of once the session has closed."""

    @staticmethod
    def current() -> "Invocation":
        invocation: Invocation = get_config()["configurable"][INVOCATION]
        return invocation

    @property
    def is_open(self) -> bool:
        return hasattr(self, "session")

    def config(self, base: RunnableConfig) -> RunnableConfig:
        configurable = {**base.get("configurable", {}), INVOCATION: self}
        return {**base, "recursion_limit": NO_STEP_LIMIT, "configurable": configurable}

    def is_watched(self) -> bool:
        """Whether a host or a tracer such as LangSmith would show the graph's state."""
        return self.hosted or bool(inherited_handlers())

    def waits_for_answers(self) -> bool:
        """Whether the current step will end in an interrupt, rather than in a checkpoint."""
        return self.shown == math.inf or self._is_open_among_first(self.shown)

    def must_show_questions(self, task: TaskRecord) -> bool:
        """Whether the task's new questions wait for a checkpoint whose state shows them."""
        old = max(self.shown, self.answerable)
        is_new = any(asked.answer is None and asked.seq > old for asked in task.questions)
        return is_new and not self._is_open_among_first(old)

    def _is_open_among_first(self, events: float) -> bool:
        questions = self.session.record.questions.values()
        return any(asked.answer is None and asked.seq <= events for asked in questions)

    async def commit(self) -> None:
        """Call before a node ends. A host will not run it again, so the journal must not lag."""
        if self.hosted:
            await self.session.journal.commit()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        async with self.held:
            if self.is_open:
                await self.session.close(None if isinstance(error, GraphBubbleUp) else error)
