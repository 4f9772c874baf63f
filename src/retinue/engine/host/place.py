"""Where a host has entered the team graph, and the journals that can be reached from there."""

import hashlib
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import get_runtime

from retinue.core.events import Event, RunStarted
from retinue.core.text import as_json
from retinue.engine.host.identity import check_hosted_run
from retinue.engine.host.internals import checkpointer_in
from retinue.engine.runtime.nesting import current_outer
from retinue.storage.hosted import InCheckpointer, move_journal, read_note, write_note
from retinue.storage.journal import JournalStore


class Found(NamedTuple):
    store: JournalStore
    journal: list[Event]


class Place:
    """Make it inside a node of the team graph."""

    def __init__(self, teams_store: JournalStore | None) -> None:
        self.configurable: Mapping[str, Any] = get_config()["configurable"]
        self.checkpointer = checkpointer_in(self.configurable)
        self.thread = str(self.configurable.get("thread_id"))
        self.outer = current_outer.get()
        step = get_runtime().execution_info
        assert step
        self.checkpoint = step.checkpoint_id
        self.step_id = uuid.UUID(step.task_id).hex
        """It is the same when a host runs the step again."""
        self.namespace = step.checkpoint_ns.rpartition("|")[0]
        """That of the team graph. It is empty unless the team is a node of another graph."""
        # The outer run's journal keeps the journal of a team that works inside it.
        own = None if self.outer else teams_store
        in_thread = InCheckpointer(self.checkpointer, self.thread) if self.checkpointer else None
        self._stores: list[JournalStore] = [store for store in (own, in_thread) if store]

    @property
    def home(self) -> JournalStore | None:
        """Where a new run's journal goes: the team's store, or else the thread's checkpointer."""
        return self._stores[0] if self._stores else None

    async def find(self, id: str) -> Found | None:
        """The run's journal, which may be from before the team had a store."""
        for store in self._stores:
            journal = await store.load(id)
            if not journal and isinstance(store, InCheckpointer):
                journal = await move_journal(id, get_runtime().store, store)
            if journal:
                assert isinstance(journal[0], RunStarted)
                if not self.outer:
                    check_hosted_run(journal[0], self.configurable)
                return Found(store, journal)
        return None

    async def chosen_subgraph_state(self) -> Mapping[str, Any] | None:
        """The state of an agent's subgraph, if the caller named one of its checkpoints."""
        chosen = self.configurable.get("checkpoint_map", {})
        below = [ns for ns in chosen if ns != self.namespace and ns.startswith(self.namespace)]
        if not below:
            return None
        deepest = max(below, key=len)
        saved = await self.checkpointer.aget_tuple(self._config(deepest, chosen[deepest]))
        return saved.checkpoint["channel_values"] if saved else None

    def turn(self, last_run: str | None, last_message: str | None) -> str | None:
        """A name for this turn of the thread, which is the same on each of its branches."""
        if not self.checkpointer or self.outer:
            return None
        path = [part.partition(":")[0] for part in self.namespace.split("|")]
        # A parent graph keeps its messages from one turn to the next, but not the team's state.
        return digest_of(path, last_message if self.namespace else last_run)

    async def latest_of(self, turn: str | None) -> Found | None:
        """The latest run of that turn, if the thread has left it for another branch."""
        note = await read_note(self.checkpointer, self.thread, f"turn-{turn}") if turn else None
        if not note or (self.namespace and not await self._has_left(note["retinue_checkpoint"])):
            return None
        return await self.find(note["retinue_run"])

    async def note_latest(self, turn: str | None, run: str) -> None:
        if turn:
            outermost = self.configurable["checkpoint_map"].get("", self.checkpoint)
            about = {"retinue_run": run, "retinue_checkpoint": outermost}
            await write_note(self.checkpointer, self.thread, f"turn-{turn}", about)

    async def _has_left(self, checkpoint: str) -> bool:
        """Whether the outermost graph went back or was edited, rather than going on from it.

        Going on, it may well run the team again on the same messages. Checkpoints' ids rise.
        """
        left, parent = False, None
        async for saved in self.checkpointer.alist(self._config("")):
            id = saved.checkpoint["id"]
            if id <= checkpoint:
                return left or parent not in (None, id)
            if parent in (None, id):
                left = saved.metadata.get("source") in ("update", "fork")
                parent = (
                    (saved.parent_config or {}).get("configurable", {}).get("checkpoint_id", "")
                )
            elif parent and parent <= checkpoint:
                return True
        return False

    def _config(self, namespace: str, checkpoint: str | None = None) -> RunnableConfig:
        at = {"checkpoint_id": checkpoint} if checkpoint else {}
        return {"configurable": {"thread_id": self.thread, "checkpoint_ns": namespace, **at}}


def digest_of(*parts: object) -> str:
    return hashlib.sha256(as_json(parts).encode()).hexdigest()[:32]
