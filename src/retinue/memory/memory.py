"""A team's long-term memory, on a LangGraph store."""

import hashlib
import sqlite3
import threading
from collections.abc import Container, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import filelock
from langgraph.store.base import BaseStore, Item
from langgraph.store.memory import InMemoryStore

from retinue.core.errors import ConfigError, InputError, missing_extra
from retinue.core.events import RunStarted
from retinue.core.identity import Identity
from retinue.core.private_files import compact, private_file
from retinue.core.settings import TeamSettings
from retinue.memory.items import MemoryItems
from retinue.memory.knowledge import PLACE, Knowledge
from retinue.memory.search import Index, Meanings, Passage

FILE_NAME = "memory.sqlite"


@dataclass(frozen=True)
class Note:
    """Something stored: a memory, or a document of the knowledge base."""

    id: str
    scope: str
    """One of user, thread, login, agent, team and knowledge."""
    owner: str
    """The name of what it belongs to; for a document, its path."""
    text: str
    time: datetime


class Memory:
    """What a team keeps between runs. Its methods block."""

    def __init__(
        self, settings: TeamSettings, home: Path | None, store: BaseStore | None = None
    ) -> None:
        self._settings, given = settings, settings.memory or store
        self._file = home / FILE_NAME if home and not given else None
        kept: BaseStore = given or InMemoryStore()
        opener = partial(_in_sqlite, self._file) if self._file else lambda: nullcontext(kept)
        self._shelf = MemoryItems(opener, settings.name)
        self._in_trials: BaseStore = InMemoryStore()
        self._meanings = Meanings(settings.routing.embeddings)
        self._opening = threading.RLock()
        self._knowledge: Knowledge | None = None

    def notes(self, scope: str | None = None, owner: str | None = None) -> list[Note]:
        """Return everything stored, oldest first, or only that of one `scope` or `owner`."""
        notes = sorted(map(_as_note, self._shelf.items()), key=lambda note: note.time)
        return [n for n in notes if scope in (None, n.scope) and owner in (None, n.owner)]

    def delete(self, *ids: str) -> None:
        """Delete all the notes with these `ids` or, if one is unknown, none."""
        items = {_as_note(item).id: item for item in self._shelf.items()}
        if unknown := [id for id in ids if id not in items]:
            raise InputError(f"Nothing stored has the id {unknown[0]!r}.")
        self._shelf.remove(*(items[id] for id in ids))
        if self._knowledge:
            self._knowledge.forget()

    def index(self) -> list[str]:
        """Bring the knowledge base up to date now. Returns the documents that had to be read."""
        return self._documents().refresh()

    def _remember(self, scope: str, owner: str, text: str, author: str, run: RunStarted) -> None:
        (vector,) = self._meanings.vectors([text])
        about = {"scope": scope, "owner": owner, "author": author, "run": run.run}
        about["by"] = scope_name(run.owner, run.user) if run.user else ""
        value = {**about, "text": text, "vector": vector, "encoder": self._meanings.name}
        # Each user has a copy of their own in a shared scope, so that `forget` takes only theirs.
        whose = [] if scope == "user" or not run.user else [about["by"]]
        self._shelves(run)[-1].put((scope, owner), _digest(scope, owner, text, *whose), value)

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
                for shelf in self._shelves(run)
                for i in shelf.items(scope, owner)
            }.values()
        ]
        return Index(passages, self._meanings).search(query, most)

    def _shelves(self, run: RunStarted) -> list[MemoryItems]:
        """A run reads all of these and writes to the last, which in a test is its own."""
        own = [MemoryItems(lambda: nullcontext(self._in_trials), run.trial)] if run.trial else []
        return [self._shelf, *own]

    def _documents(self) -> Knowledge:
        if self._settings.knowledge is None:
            raise ConfigError("The team has no knowledge base. Name a folder under knowledge.")
        with self._opening:
            if self._knowledge is None:
                self._knowledge = Knowledge(self._settings.knowledge, self._shelf, self._meanings)
            return self._knowledge

    def _by_user(self) -> "UserMemories":
        return UserMemories.in_file(self._file) if self._file else UserMemories(self._shelf, None)


@dataclass(frozen=True)
class UserMemories:
    """Memories as `forget` sees them: by the user whose run made them, in whichever scope."""

    shelf: MemoryItems
    file: Path | None

    @classmethod
    def in_file(cls, file: Path) -> "UserMemories":
        """Those of all teams, since the file belongs to a store, as its runs do."""
        return cls(MemoryItems(partial(_in_sqlite, file), None), file)

    def owners_of(self, user: str) -> set[str | None]:
        names = (_user_of(item).rpartition("\t") for item in self._items())
        return {owner or None for owner, _, name in names if name == user}

    def forget(self, who: Identity, runs: Container[str]) -> int:
        """Returns how many went. An earlier release's shared memories name only their run."""
        name = scope_name(who.owner, who.user or "")
        theirs = [i for i in self._items() if _user_of(i) == name or i.value.get("run", "") in runs]
        if theirs:
            self.shelf.remove(*theirs)
        if self.file and self.file.exists():
            with closing(sqlite3.connect(self.file, timeout=30, isolation_level=None)) as database:
                compact(database)
        return len(theirs)

    def _items(self) -> list[Item]:
        return [] if self.file and not self.file.exists() else self.shelf.items()


def scope_name(owner: str | None, name: str) -> str:
    """No id has a tab in it, so no name can pass for one of another owner's."""
    return f"{owner}\t{name}" if owner else name


def _user_of(item: Item) -> str:
    return str(
        item.value["owner"] if item.value.get("scope") == "user" else item.value.get("by", "")
    )


def require_sqlite_store() -> None:
    if not find_spec("langgraph.store.sqlite"):
        raise missing_extra("Keeping memory on disk", "memory")


@contextmanager
def _in_sqlite(file: Path) -> Iterator[BaseStore]:
    """Opened for each use, so that no connection is carried into a forked process."""
    require_sqlite_store()
    from langgraph.store.sqlite import SqliteStore

    with closing(sqlite3.connect(private_file(file), timeout=30, isolation_level=None)) as database:
        database.execute("PRAGMA secure_delete = ON")
        store = SqliteStore(database)
        with filelock.FileLock(file.with_suffix(".lock"), mode=0o600):
            store.setup()
        yield store


def _as_note(item: Item) -> Note:
    if "passages" not in item.value:
        return Note(
            item.key, item.value["scope"], item.value["owner"], item.value["text"], item.updated_at
        )
    first = item.value["passages"][0][1] if item.value["passages"] else ""
    return Note(_digest(*PLACE, item.key), "knowledge", item.key, first, item.updated_at)


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]
