"""Journals kept in what a LangGraph host supplies, which is its checkpointer."""

import uuid
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.store.base import BaseStore, GetOp, Op, PutOp

from retinue.core.events import Event, dump_event
from retinue.core.run import RunSummary
from retinue.core.threads import in_thread
from retinue.storage.journal import JournalStore
from retinue.storage.store import parse_journal

JOURNAL_PREFIX = "retinue-"
"""In a checkpointer, a journal's namespace is this and its run's id."""


async def thread_user(
    checkpointer: BaseCheckpointSaver[Any], thread: str, first: str | None
) -> tuple[str | None, list[str]]:
    """Whose thread it is, and which messages were refused. One with no user is given to `first`."""
    if saved := await checkpointer.aget_tuple(_user_place(thread)):
        refused = [id for _, _, ids in saved.pending_writes or () for id in ids]
        return str(saved.metadata.get("retinue_user") or "") or None, refused
    about: Any = {"source": "update", "step": -1, "retinue_user": first or ""}
    await checkpointer.aput(_user_place(thread), empty_checkpoint(), about, {})
    return first, []


async def note_refused(checkpointer: BaseCheckpointSaver[Any], thread: str, ids: list[str]) -> None:
    if ids and (saved := await checkpointer.aget_tuple(_user_place(thread))):
        await checkpointer.aput_writes(saved.config, [("refused", ids)], str(uuid.uuid4()))


def _user_place(thread: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": "retinue.user"}}


def hosted_store(checkpointer: BaseCheckpointSaver[Any] | None, thread: str) -> JournalStore:
    """There a journal lasts as long as its thread, and only who may read the thread can read it."""
    return _InCheckpointer(checkpointer, thread) if checkpointer else _Nowhere()


class _Nowhere(JournalStore):
    """Without a checkpointer, nothing can come back to a run."""

    async def append(self, run: str, events: Sequence[Event], summary: RunSummary | None) -> None:
        return

    async def load(self, run: str) -> list[Event]:
        return []


class InStore(JournalStore):
    """Where an earlier release kept a journal. Each commit's key is its first event's number."""

    def __init__(self, store: BaseStore) -> None:
        self._store = store

    async def append(self, run: str, events: Sequence[Event], summary: RunSummary | None) -> None:
        value = {"events": [dump_event(event) for event in events]}
        await self._do(PutOp(("retinue", "runs", run), str(events[0].seq), value, index=False))

    async def load(self, run: str) -> list[Event]:
        stored: list[str] = []
        while item := await self._do(GetOp(("retinue", "runs", run), str(len(stored) + 1))):
            stored += item.value["events"]
        return parse_journal(run, stored)

    async def _do(self, operation: Op) -> Any:
        try:
            return (await self._store.abatch([operation]))[0]
        except NotImplementedError:  # a store with a blocking API only
            return (await in_thread(self._store.batch, [operation]))[0]


class _InCheckpointer(JournalStore):
    """Each commit is a write on one empty checkpoint, in a namespace of the run's own."""

    def __init__(self, checkpointer: BaseCheckpointSaver[Any], thread: str) -> None:
        self._checkpointer = checkpointer
        self._thread = thread
        self._anchors: dict[str, RunnableConfig] = {}

    async def append(self, run: str, events: Sequence[Event], summary: RunSummary | None) -> None:
        if run not in self._anchors:
            self._anchors[run] = await self._checkpointer.aput(
                self._place(run), empty_checkpoint(), {"source": "update", "step": -1}, {}
            )
        writes = [("events", [dump_event(event) for event in events])]
        await self._checkpointer.aput_writes(self._anchors[run], writes, f"{events[0].seq:012}")

    async def load(self, run: str) -> list[Event]:
        saved = await self._checkpointer.aget_tuple(self._place(run))
        if saved is None:
            return []
        self._anchors[run] = saved.config
        commits = sorted(saved.pending_writes or (), key=lambda write: write[0])
        return parse_journal(run, [line for _, _, lines in commits for line in lines])

    def _place(self, run: str) -> RunnableConfig:
        return {"configurable": {"thread_id": self._thread, "checkpoint_ns": JOURNAL_PREFIX + run}}
