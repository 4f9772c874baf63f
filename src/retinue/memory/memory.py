"""A team's long-term memory, on a LangGraph store."""

import hashlib
import threading
from collections.abc import Container, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from langgraph.store.base import BaseStore, Item

from retinue.core.errors import ConfigError, InputError
from retinue.core.events import RunStarted
from retinue.core.identity import Identity
from retinue.core.settings import TeamSettings
from retinue.memory.items import MemoryItems, Place
from retinue.memory.knowledge import AGENTS_PLACE, PLACE, Knowledge
from retinue.memory.search import Index, Meanings, Passage
from retinue.storage.items import ItemStore


@dataclass(frozen=True)
class Note:
    """Something stored: a memory, or a document of the knowledge base."""

    id: str
    scope: str
    """One of user, thread, login, agent, team and knowledge."""
    owner: str
    """The name of what it belongs to; for a document, its path, after `agent:` if an agent's."""
    text: str
    time: datetime


class Memory:
    """What a team keeps between runs. Its methods block."""

    def __init__(
        self,
        settings: TeamSettings,
        home: Path | None,
        store: BaseStore | None = None,
        agents_knowledge: Mapping[str, Path] | None = None,
        shared: ItemStore | None = None,
    ) -> None:
        self._settings = settings
        given = settings.memory or store
        self._indexes = MemoryItems(ItemStore(home, given), settings.name)
        """Documents lie on one machine, so their index is not `shared` as memories are."""
        self._stored = MemoryItems(shared, settings.name) if shared and not given else self._indexes
        self._in_trials = ItemStore(None)
        self._meanings = Meanings(settings.routing.embeddings)
        self._opening = threading.RLock()
        self._agents_knowledge = {} if agents_knowledge is None else agents_knowledge
        self._knowledge: dict[Path, Knowledge] = {}

    def notes(self, scope: str | None = None, owner: str | None = None) -> list[Note]:
        """Return everything stored, oldest first, or only that of one `scope` or `owner`."""
        notes = sorted(
            (_as_note(item) for _, item in self._items()),
            key=lambda note: note.time.replace(tzinfo=note.time.tzinfo or UTC),
        )
        return [n for n in notes if scope in (None, n.scope) and owner in (None, n.owner)]

    def delete(self, *ids: str) -> None:
        """Delete all the notes with these `ids` or, if one is unknown, none."""
        items = {_as_note(item).id: (place, item) for place, item in self._items()}
        if unknown := [id for id in ids if id not in items]:
            raise InputError(f"Nothing stored has the id {unknown[0]!r}.")
        for place, item in map(items.__getitem__, ids):
            place.remove(item)
        for knowledge in [*self._knowledge.values()]:
            knowledge.forget()

    def index(self) -> list[str]:
        """Bring every knowledge base up to date now. Returns the documents that had to be read."""
        if not (folders := self._folders()):
            raise ConfigError("The team has no knowledge base. Name a folder under knowledge.")
        return [name for folder in folders for name in self._documents(folder).refresh()]

    def _items(self) -> list[tuple[MemoryItems, Item]]:
        places = dict.fromkeys([self._stored, self._indexes])
        return [(place, item) for place in places for item in place.items()]

    def _remember(self, scope: str, owner: str, text: str, author: str, run: RunStarted) -> None:
        (vector,) = self._meanings.vectors([text])
        about = {"scope": scope, "owner": owner, "author": author, "run": run.run}
        about["by"] = scope_name(run.owner, run.user) if run.user else ""
        value = {**about, "text": text, "vector": vector, "encoder": self._meanings.name}
        # Each user has a copy of their own in a shared scope, so that `forget` takes only theirs.
        whose = [] if scope == "user" or not run.user else [about["by"]]
        self._sources(run)[-1].put((scope, owner), _digest(scope, owner, text, *whose), value)

    def _recall(
        self, owners: Mapping[str, str], query: str, most: int, run: RunStarted
    ) -> list[Passage]:
        passages = [
            Passage(
                f"{'user' if scope == 'login' else scope}, {item.updated_at:%Y-%m-%d}",
                item.value["text"],
                item.value["vector"] if item.value["encoder"] == self._meanings.name else None,
            )
            for scope, owner in owners.items()
            for item in {
                i.value["text"]: i
                for source in self._sources(run)
                for i in source.items(scope, owner)
            }.values()
        ]
        return Index(passages, self._meanings).search(query, most)

    def _sources(self, run: RunStarted) -> list[MemoryItems]:
        """A run reads all of these and writes to the last, which in a test is its own."""
        own = [MemoryItems(self._in_trials, run.trial)] if run.trial else []
        return [self._stored, *own]

    def _folders(self) -> dict[Path, Place]:
        """Where each folder's index lies. One that several name is indexed once, for the first."""
        folders: dict[Path, Place] = {}
        if self._settings.knowledge:
            folders[self._settings.knowledge] = PLACE
        for agent, folder in self._agents_knowledge.items():
            folders.setdefault(folder, (AGENTS_PLACE, agent))
        return folders

    def _documents(self, folder: Path) -> Knowledge:
        with self._opening:
            if folder not in self._knowledge:
                place = self._folders()[folder]
                self._knowledge[folder] = Knowledge(folder, self._indexes, place, self._meanings)
            return self._knowledge[folder]

    def _by_user(self) -> "UserMemories":
        """Retinue's own file or table belongs to a store, as runs do, so it is for all teams."""
        store = self._stored.store
        return UserMemories(MemoryItems(store, None) if store.file else self._stored)


@dataclass(frozen=True)
class UserMemories:
    """Memories as `forget` sees them: by the user whose run made them, in whichever scope."""

    stored: MemoryItems

    @classmethod
    def in_folder(cls, home: Path) -> "UserMemories":
        """Those of all teams, since the file belongs to a store, as its runs do."""
        return cls(MemoryItems(ItemStore(home), None))

    def owners_of(self, user: str) -> set[str | None]:
        names = (_user_of(item).rpartition("\t") for item in self.stored.items())
        return {owner or None for owner, _, name in names if name == user}

    def forget(self, who: Identity, runs: Container[str]) -> int:
        """Returns how many went. An earlier release's shared memories name only their run."""
        name = scope_name(who.owner, who.user or "")
        theirs = [
            i for i in self.stored.items() if _user_of(i) == name or i.value.get("run", "") in runs
        ]
        if theirs:
            self.stored.remove(*theirs)
        self.stored.store.erase_deleted()
        return len(theirs)


def scope_name(owner: str | None, name: str) -> str:
    """No id has a tab in it, so no name can pass for one of another owner's."""
    return f"{owner}\t{name}" if owner else name


def _user_of(item: Item) -> str:
    return str(
        item.value["owner"] if item.value.get("scope") == "user" else item.value.get("by", "")
    )


def _as_note(item: Item) -> Note:
    if "passages" not in item.value:
        return Note(
            item.key, item.value["scope"], item.value["owner"], item.value["text"], item.updated_at
        )
    first = item.value["passages"][0][1] if item.value["passages"] else ""
    name = f"{agent}:{item.key}" if (agent := item.value.get("agent")) else item.key
    return Note(_digest(*PLACE, name), "knowledge", name, first, item.updated_at)


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]
