"""Examples that a team gathers from use. None counts until a person accepts it."""

import hashlib
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from retinue.core.errors import InputError, StoreError, choices
from retinue.core.identity import Identity
from retinue.core.names import name_key
from retinue.core.private_files import compact, private_file
from retinue.core.text import storable
from retinue.routing.words import fold

Source = Literal["clarification", "correction", "model"]

FILE_NAME = "examples.sqlite"
MAX_LENGTH = 1_000
MAX_CANDIDATES = 5_000  # past it, the oldest make room

# A dropped example keeps its id and loses its text, so that it is not proposed again.
_FIRST_FORMAT = (
    """CREATE TABLE examples (
        turn INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, text TEXT NOT NULL,
        agent TEXT NOT NULL, source TEXT NOT NULL, status TEXT NOT NULL)""",
    "CREATE INDEX by_status ON examples (status)",
)
_WITH_USERS = tuple(
    f"ALTER TABLE examples ADD COLUMN {column} TEXT NOT NULL DEFAULT ''"
    for column in ("owner", "user")
)
_STEPS = (_FIRST_FORMAT, _WITH_USERS)
FORMAT = len(_STEPS)
_INTO = "INTO examples (id, text, agent, source, owner, user, status)"


class Example(BaseModel):
    """A request, and the agent that turned out to be right for it."""

    model_config = ConfigDict(frozen=True)

    id: str
    text: str
    agent: str
    source: Source


class Examples:
    """A team's learned examples. Any number of threads and processes may share them."""

    def __init__(self, shelf: "ExampleStore") -> None:
        self._shelf = shelf

    def candidates(self) -> list[Example]:
        """The examples that wait to be accepted or dropped, oldest first."""
        return self._shelf.having("candidate")

    def accepted(self) -> list[Example]:
        """The examples that routing uses beside the agents' own."""
        return self._shelf.having("accepted")

    def accept(self, *ids: str) -> None:
        """Use the candidates with these `ids` from the next request on."""
        self._shelf.mark(ids, "accepted")

    def drop(self, *ids: str) -> None:
        """Forget the examples with these `ids`, accepted or not, and never propose them again."""
        self._shelf.mark(ids, "dropped")

    def correct(self, text: str, agent: str) -> Example:
        """Say that the request `text` should have gone to `agent`. That makes it a candidate."""
        return self._shelf.propose(
            text, agent, "correction", Identity(None, None), by_a_person=True
        )


class ExampleStore:
    """Where learned examples are kept: a SQLite file under `home`, or memory.

    Teams may share a home. Each sees only the examples of agents that it has.
    """

    def __init__(self, agents: Sequence[str], home: Path | None) -> None:
        self._agents = {name_key(name): name for name in agents}
        self._path = home / FILE_NAME if home else None
        self._memory: sqlite3.Connection | None = None
        self._lock = threading.Lock()
        self.in_use = False
        self._exists()

    def having(self, status: str) -> list[Example]:
        if not self._exists():
            return []
        with self._open() as db:
            query = "SELECT id, text, agent, source FROM examples WHERE status = ? ORDER BY turn"
            rows = db.execute(query, [status]).fetchall()
        return [
            Example(id=id, text=text, agent=self._agents[name_key(agent)], source=source)
            for id, text, agent, source in rows
            if name_key(agent) in self._agents
        ]

    def revision(self) -> tuple[int, int]:
        """A value that changes whenever the accepted examples do, in any process."""
        if not self._exists():
            return 0, 0
        with self._open() as db:
            query = "SELECT count(*), max(turn) FROM examples WHERE status = 'accepted'"
            count, turn = db.execute(query).fetchone()
        return count, turn or 0

    def propose(
        self, text: str, agent: str, source: Source, who: Identity, *, by_a_person: bool = False
    ) -> Example:
        text = storable(text).strip()
        if not 0 < len(text) <= MAX_LENGTH:
            raise InputError(f"An example needs 1 to {MAX_LENGTH:,} characters, not {len(text):,}.")
        if (name := self._agents.get(name_key(agent))) is None:
            raise InputError(f"There is no agent {agent}. {choices(agent, self._agents.values())}")
        id = hashlib.sha256(f"{name_key(name)}\n{fold(text)}".encode()).hexdigest()[:10]
        with self._open(write=True) as db:
            whose = db.execute("SELECT owner, user FROM examples WHERE id = ?", [id]).fetchone()
            if by_a_person:  # a person's word outranks what was noted or dropped
                db.execute("DELETE FROM examples WHERE id = ? AND status != 'accepted'", [id])
            values = [id, text, name, source, *(whose or (who.owner or "", who.user or ""))]
            db.execute(f"INSERT OR IGNORE {_INTO} VALUES (?, ?, ?, ?, ?, ?, 'candidate')", values)
            db.execute(
                """DELETE FROM examples WHERE turn IN (
                    SELECT turn FROM examples WHERE status = 'candidate'
                    ORDER BY source = 'model', turn DESC LIMIT -1 OFFSET ?)""",
                [MAX_CANDIDATES],
            )
        return Example(id=id, text=text, agent=name, source=source)

    def mark(self, ids: Sequence[str], status: Literal["accepted", "dropped"]) -> None:
        """Change all of these examples, or none."""
        with self._open(write=True) as db:
            for id in dict.fromkeys(ids):
                query = "SELECT text, agent, source, owner, user FROM examples WHERE id = ?"
                row = db.execute(query, [id]).fetchone()
                if not (row and row[0]) or name_key(row[1]) not in self._agents:
                    raise InputError(f"There is no example {id}. See: retinue examples list")
                values = [id, row[0] if status == "accepted" else "", *row[1:], status]
                db.execute(f"REPLACE {_INTO} VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def owners_of(self, user: str) -> set[str | None]:
        if not self._exists():
            return set()
        with self._open() as db:
            rows = db.execute("SELECT DISTINCT owner FROM examples WHERE user = ?", [user])
            return {owner or None for (owner,) in rows}

    def forget(self, who: Identity, requests: Iterable[str]) -> int:
        """Delete the user's examples, and any in the user's words. Returns how many went."""
        if not self._exists():
            return 0
        said, whose = {fold(text.strip()) for text in requests}, (who.owner or "", who.user)
        with self._open(write=True) as db:
            rows = db.execute("SELECT id, text, owner, user FROM examples").fetchall()
            said |= {fold(text) for _, text, *by in rows if text and tuple(by) == whose}
            ids = [[id] for id, text, *by in rows if tuple(by) == whose or fold(text) in said]
            db.executemany("DELETE FROM examples WHERE id = ?", ids)
        with self._open() as db:
            compact(db)
        return len(ids)

    def _exists(self) -> bool:
        self.in_use = self._path.exists() if self._path else self._memory is not None
        return self.in_use

    @contextmanager
    def _open(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with self._connect() as db, db:
                if self._format(db) < FORMAT:
                    self._upgrade(db)
                if write:
                    db.execute("BEGIN IMMEDIATE")
                self.in_use = True
                yield db
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"The learned examples in {self._path} cannot be used: {error}. "
                "Check its permissions, or move the file away to start afresh."
            ) from None

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        if self._path:
            with closing(
                sqlite3.connect(private_file(self._path), timeout=30, isolation_level=None)
            ) as db:
                yield db
            return
        with self._lock:
            if self._memory is None:
                db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
                weakref.finalize(self, db.close)
                self._memory = db
            yield self._memory

    def _upgrade(self, db: sqlite3.Connection) -> None:
        with db:
            db.execute("BEGIN IMMEDIATE")
            for statement in chain(*_STEPS[self._format(db) :]):
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {FORMAT}")

    def _format(self, db: sqlite3.Connection) -> int:
        found: int = db.execute("PRAGMA user_version").fetchone()[0]
        if found > FORMAT:
            raise StoreError(
                f"{self._path} has format {found}, and this Retinue reads up to {FORMAT}. "
                "Upgrade it with: pip install -U retinue"
            )
        return found
