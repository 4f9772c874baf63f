"""The point at which a host has entered the team graph, and the journals within its reach."""

import hashlib
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import get_runtime

from retinue.core.events import Event, RunStarted
from retinue.core.internals import checkpointer_in
from retinue.core.settings import TeamSettings
from retinue.core.text import as_json
from retinue.engine.host.caller_config import hosted_deps
from retinue.engine.host.identity import check_hosted_run
from retinue.engine.runtime.nesting import current_outer
from retinue.storage.hosted import InCheckpointer, move_journal, read_notes, write_note
from retinue.storage.journal import JournalStore


class FoundJournal(NamedTuple):
    store: JournalStore
    journal: list[Event]


class HostPosition:
    """The thread, checkpoint and stores of a host's invocation. Make it in a team graph's node."""

    def __init__(self, settings: TeamSettings, teams_store: JournalStore | None) -> None:
        self.configurable: Mapping[str, Any] = get_config()["configurable"]
        self.checkpointer = checkpointer_in(self.configurable)
        self.thread = str(self.configurable.get("thread_id"))
        self.outer = current_outer.get()
        step = get_runtime().execution_info
        assert step
        self.checkpoint = step.checkpoint_id
        self.step_id = uuid.UUID(step.task_id).hex
        """The id of the host's step, which stays the same when the host runs the step again."""
        self.namespace = step.checkpoint_ns.rpartition("|")[0]
        """The team graph's checkpoint namespace. It is empty unless the team is inside a graph."""
        self.deps = hosted_deps(
            settings, self.configurable, get_runtime().context, is_inherited=bool(self.namespace)
        )
        # The outer run's journal keeps the journal of a team that works inside it.
        own = None if self.outer else teams_store
        in_thread = InCheckpointer(self.checkpointer, self.thread) if self.checkpointer else None
        self._stores: list[JournalStore] = [store for store in (own, in_thread) if store]

    @property
    def home(self) -> JournalStore | None:
        """The store for a new run's journal: the team's own, or else the thread's checkpointer."""
        return self._stores[0] if self._stores else None

    async def find(self, id: str) -> FoundJournal | None:
        """The run's journal, which may be from before the team had a store."""
        for store in self._stores:
            journal = await store.load(id)
            if not journal and isinstance(store, InCheckpointer):
                journal = await move_journal(id, get_runtime().store, store)
            if journal:
                assert isinstance(journal[0], RunStarted)
                if not self.outer:
                    check_hosted_run(journal[0], self.configurable)
                return FoundJournal(store, journal)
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

    def turn(self, last_run: str | None) -> str | None:
        """A name that the runs of this turn share, on whichever branch of the thread they are.

        A parent graph keeps none of the team's state, so there it names only the team's node.
        """
        if not self.checkpointer or self.outer:
            return None
        return digest_of([part.partition(":")[0] for part in self.namespace.split("|")], last_run)

    async def note_run(self, started: RunStarted) -> None:
        if started.turn:
            note = {
                "retinue_run": started.run,
                "retinue_request": digest_of(started.request),
                "retinue_checkpoint": self._outermost_checkpoint(),
            }
            await write_note(self.checkpointer, self.thread, f"turn-{started.turn}", note)

    async def other_branches(self, started: RunStarted) -> list[list[Event]]:
        """The journals of the turn's runs on the thread's other branches, newest first."""
        was_left = await self._branches_left() if started.turn and self.namespace else None
        if not started.turn or (self.namespace and not was_left):
            return []
        notes = await read_notes(self.checkpointer, self.thread, f"turn-{started.turn}")
        notes = [note for note in notes if note["retinue_run"] != started.run]
        if was_left:
            notes = [note for note in notes if was_left(note["retinue_checkpoint"])]
            # The parent may have sent the team many requests at once.
            request = digest_of(started.request)
            notes = [note for note in notes if note["retinue_request"] == request] or notes
        found = [await self.find(note["retinue_run"]) for note in notes]
        return [each.journal for each in found if each]

    async def _branches_left(self) -> Callable[[str], bool] | None:
        """Return a test for the steps that the outermost graph left behind, if it has branched.

        Going straight on, it may well run the team again on the same request. Ids rise with time.
        """
        taken, newest, parent = set[str](), "", ""
        has_branched = is_at_input = False
        async for saved in self.checkpointer.alist(self._config("")):
            id, source = saved.checkpoint["id"], saved.metadata.get("source")
            if newest and id != parent:
                has_branched = True
            elif is_at_input:
                break
            else:
                newest, is_at_input = newest or id, source == "input"
                parent = (
                    (saved.parent_config or {}).get("configurable", {}).get("checkpoint_id", "")
                )
                has_branched |= source in ("update", "fork")
                taken |= {parent} if source == "loop" else set()
        taken.add(self._outermost_checkpoint())
        return (lambda id: parent < id < newest and id not in taken) if has_branched else None

    def _outermost_checkpoint(self) -> str:
        return str(self.configurable["checkpoint_map"].get("", self.checkpoint))

    def _config(self, namespace: str, checkpoint: str | None = None) -> RunnableConfig:
        at = {"checkpoint_id": checkpoint} if checkpoint else {}
        return {"configurable": {"thread_id": self.thread, "checkpoint_ns": namespace, **at}}


def digest_of(*parts: object) -> str:
    return hashlib.sha256(as_json(parts).encode()).hexdigest()[:32]
