"""A team's long-term memory, on a LangGraph store."""

import hashlib
import sqlite3
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

import filelock
from langgraph.store.base import BaseStore, Item
from langgraph.store.memory import InMemoryStore

from retinue.core.errors import ConfigError, InputError, missing_extra
from retinue.core.settings import TeamSettings
from retinue.memory.knowledge import PLACE, Knowledge
from retinue.memory.search import Index, Meanings, Passage
from retinue.memory.shelf import Shelf


@dataclass(frozen=True)
class Note:
    """Something stored: a memory, or a document of the knowledge base."""

    id: str
    scope: str
    """One of agent, team, user and knowledge."""
    owner: str
    """The agent, team or user that it belongs to; for a document, its path."""
    text: str
    time: datetime


class Memory:
    """What a team keeps between runs. Its methods block."""

    def __init__(
        self, settings: TeamSettings, home: Path | None, store: BaseStore | None = None
    ) -> None:
        self._settings, self._home = settings, home
        self._store = settings.memory or store
        self._meanings = Meanings(settings.routing.embeddings)
        self._opening = threading.RLock()
        self._knowledge: Knowledge | None = None

    def notes(self, scope: str | None = None, owner: str | None = None) -> list[Note]:
        """Everything stored, oldest first, or only that of one scope or owner."""
        notes = sorted(map(_as_note, self._shelf().items()), key=lambda note: note.time)
        return [n for n in notes if scope in (None, n.scope) and owner in (None, n.owner)]

    def delete(self, *ids: str) -> None:
        """Delete all of these or, if one is unknown, none."""
        shelf = self._shelf()
        items = {_as_note(item).id: item for item in shelf.items()}
        if unknown := [id for id in ids if id not in items]:
            raise InputError(f"Nothing stored has the id {unknown[0]!r}.")
        for id in ids:
            shelf.remove(items[id])
        if self._knowledge:
            self._knowledge.forget()

    def index(self) -> list[str]:
        """Bring the knowledge base up to date now. Returns the documents that had to be read."""
        return self._documents().refresh()

    def _remember(self, scope: str, owner: str, text: str, author: str, run: str) -> None:
        (vector,) = self._meanings.vectors([text])
        about = {"scope": scope, "owner": owner, "author": author, "run": run}
        value = {**about, "text": text, "vector": vector, "encoder": self._meanings.name}
        self._shelf().put((scope, owner), _digest(scope, owner, text), value)

    def _recall(self, owners: Mapping[str, str], query: str, most: int) -> list[Passage]:
        passages = [
            Passage(
                f"{scope}, {item.updated_at:%Y-%m-%d}",
                item.value["text"],
                item.value["vector"] if item.value["encoder"] == self._meanings.name else None,
            )
            for scope, owner in owners.items()
            for item in self._shelf().items(scope, owner)
        ]
        return Index(passages, self._meanings).search(query, most)

    def _documents(self) -> Knowledge:
        if self._settings.knowledge is None:
            raise ConfigError("The team has no knowledge base. Name a folder under knowledge.")
        with self._opening:
            if self._knowledge is None:
                self._knowledge = Knowledge(self._settings.knowledge, self._shelf(), self._meanings)
            return self._knowledge

    def _shelf(self) -> Shelf:
        with self._opening:
            if self._store is None:
                self._store = _in_sqlite(self._home) if self._home else InMemoryStore()
            return Shelf(self._store, self._settings.name)


def require_sqlite_store() -> None:
    if not find_spec("langgraph.store.sqlite"):
        raise missing_extra("Keeping memory on disk", "memory")


def _in_sqlite(home: Path) -> BaseStore:
    require_sqlite_store()
    from langgraph.store.sqlite import SqliteStore

    home.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(
        home / "memory.sqlite", timeout=30, check_same_thread=False, isolation_level=None
    )
    database.execute("PRAGMA secure_delete = ON")
    store = SqliteStore(database)
    with filelock.FileLock(home / "memory.lock"):
        store.setup()
    return store


def _as_note(item: Item) -> Note:
    if "passages" not in item.value:
        return Note(
            item.key, item.value["scope"], item.value["owner"], item.value["text"], item.updated_at
        )
    first = item.value["passages"][0][1] if item.value["passages"] else ""
    return Note(_digest(*PLACE, item.key), "knowledge", item.key, first, item.updated_at)


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]
