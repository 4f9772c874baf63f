"""Journals kept in what a LangGraph host supplies, which is its checkpointer."""

import uuid
from collections.abc import Mapping, Sequence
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
"""The start of a journal's namespace in a checkpointer. The run's id follows it."""


async def thread_user(
    checkpointer: BaseCheckpointSaver[Any], thread: str, first: str | None
) -> tuple[str | None, list[str]]:
    """Return a thread's user, and its refused messages. A thread with no user goes to `first`."""
    if saved := await checkpointer.aget_tuple(_note_place(thread, "user")):
        refused = [id for _, _, ids in saved.pending_writes or () for id in ids]
        return str(saved.metadata.get("retinue_user") or "") or None, refused
    await write_note(checkpointer, thread, "user", {"retinue_user": first or ""})
    return first, []


async def note_refused(checkpointer: BaseCheckpointSaver[Any], thread: str, ids: list[str]) -> None:
    if ids and (saved := await checkpointer.aget_tuple(_note_place(thread, "user"))):
        await checkpointer.aput_writes(saved.config, [("refused", ids)], str(uuid.uuid4()))


async def write_note(
    checkpointer: BaseCheckpointSaver[Any], thread: str, name: str, note: Mapping[str, str]
) -> None:
    """Keep a few texts with the thread, as the metadata of an empty checkpoint."""
    about: Any = {"source": "update", "step": -1, **note}
    await checkpointer.aput(_note_place(thread, name), empty_checkpoint(), about, {})


async def read_notes(
    checkpointer: BaseCheckpointSaver[Any], thread: str, name: str
) -> list[Mapping[str, Any]]:
    """Read the thread's notes of that name, newest first."""
    return [saved.metadata async for saved in checkpointer.alist(_note_place(thread, name))]


def _note_place(thread: str, name: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": f"retinue.{name}"}}


async def move_journal(run: str, old: BaseStore | None, new: JournalStore) -> list[Event]:
    """Move a journal out of a host's store, where earlier releases kept it. Returns its events.

    There each commit's key is the number of its first event.
    """

    async def do(*operations: Op) -> Any:
        assert old
        try:
            return (await old.abatch(operations))[0]
        except NotImplementedError:  # a store with a blocking API only
            return (await in_thread(old.batch, operations))[0]

    namespace, stored, keys = ("retinue", "runs", run), list[str](), list[str]()
    while old and (item := await do(GetOp(namespace, str(len(stored) + 1)))):
        stored, keys = stored + item.value["events"], [*keys, item.key]
    if journal := parse_journal(run, stored):
        await new.append(run, journal, None)
        await do(*(PutOp(namespace, key, None) for key in keys))
    return journal


class InCheckpointer(JournalStore):
    """Keeps each commit as a write on one empty checkpoint, in a namespace of the run's own.

    There a journal lasts as long as its thread, and only who may read the thread can read it.
    """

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
