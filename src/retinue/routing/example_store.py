"""Keeping learned examples, as items of the LangGraph store that also holds memory."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from langgraph.store.base import BaseStore, PutOp
from pydantic import BaseModel, ConfigDict

from retinue.core.errors import InputError, choices
from retinue.core.folding import fold
from retinue.core.identity import Identity
from retinue.core.names import name_key, new_id
from retinue.core.text import storable
from retinue.routing import examples_file
from retinue.storage.forgotten import ForgottenUsers
from retinue.storage.items import ItemStore, check_version, items_in

Source = Literal["clarification", "correction", "model"]
Stored = dict[str, Any]
"""An example's fields, with its `status`, `owner` and `user`, and a `turn` that gives its order."""

FORMAT_VERSION = 3
MAX_LENGTH = 1_000
MAX_CANDIDATES = 5_000

_EXAMPLES, _REVISION = ("retinue", "examples"), ("retinue", "revision")
_BATCH = 500  # SQLite limits the values in one statement


class Example(BaseModel):
    """A request, and the agent that turned out to be right for it."""

    model_config = ConfigDict(frozen=True)

    id: str
    text: str
    agent: str
    source: Source


class ExampleStore:
    """Teams may share a home. Each sees only the examples of agents that it has."""

    def __init__(
        self, agents: Sequence[str], home: Path | None, shared: ItemStore | None = None
    ) -> None:
        self._agents = {name_key(name): name for name in agents}
        self._store = shared or ItemStore(home)
        self._old_file = home and home / examples_file.FILE_NAME
        self.is_written = False
        """Whether this object has been used to change an example."""

    def having(self, status: str) -> list[Example]:
        return [
            Example(**each | {"agent": self._agents[name_key(each["agent"])]})
            for each in self._read(status=status)
            if name_key(each["agent"]) in self._agents
        ]

    def revision(self) -> str | None:
        """A value that changes whenever the accepted examples do, in any process."""
        if not self._may_have_any():
            return None
        with self._open(alone=False) as store:
            found = store.get(_REVISION, "examples")
        return found.value["id"] if found else None

    def propose(
        self, text: str, agent: str, source: Source, who: Identity, *, by_a_person: bool = False
    ) -> Example:
        text = storable(text).strip()
        if not 0 < len(text) <= MAX_LENGTH:
            raise InputError(f"An example needs 1 to {MAX_LENGTH:,} characters, not {len(text):,}.")
        if (name := self._agents.get(name_key(agent))) is None:
            raise InputError(f"There is no agent {agent}. {choices(agent, self._agents.values())}")
        id = hashlib.sha256(f"{name_key(name)}\n{fold(text)}".encode()).hexdigest()[:10]
        example = Example(id=id, text=text, agent=name, source=source)
        self.is_written = True
        with self._open() as store:
            known = _get(store, id)
            # A person's word outranks what was noted or dropped.
            if not known or (by_a_person and known["status"] != "accepted"):
                whose = known or {"owner": who.owner or "", "user": who.user or ""}
                new = {"status": "candidate", "turn": time.time_ns(), **example.model_dump()}
                _write(store, {id: whose | new})
                _make_room(store)
        return example

    def mark(self, ids: Sequence[str], status: Literal["accepted", "dropped"]) -> None:
        """Change all of these examples or, if one is unknown, none."""
        with self._open() as store:
            changed = {}
            for turn, id in enumerate(dict.fromkeys(ids), time.time_ns()):
                known = _get(store, id) if id.isalnum() else None  # PostgreSQL refuses a NUL
                if not (known and known["text"] and name_key(known["agent"]) in self._agents):
                    raise InputError(f"There is no example {id}. See: retinue examples list")
                # A dropped example keeps only its id, so that it is not proposed again.
                text = known["text"] if status == "accepted" else ""
                changed[id] = known | {"status": status, "turn": turn, "text": text}
            _write(store, changed, revises=True)

    def owners_of(self, user: str) -> set[str | None]:
        return {each["owner"] or None for each in self._read() if each["user"] == user}

    def forget(self, who: Identity, requests: Iterable[str]) -> int:
        """Delete the user's examples, and any in the user's words. Returns how many went."""
        if ids := _ids_from(who, requests, self._read()):
            with self._open() as store:
                _write(store, dict.fromkeys(ids), revises=True)
        self._store.erase_deleted()
        return len(ids)

    def _may_have_any(self) -> bool:
        return self._store.exists or bool(self._old_file and self._old_file.exists())

    def _read(self, **fields: str) -> list[Stored]:
        if not self._may_have_any():
            return []
        with self._open() as store:
            return _oldest_first(store, **fields)

    @contextmanager
    def _open(self, *, alone: bool = True) -> Iterator[BaseStore]:
        if (file := self._old_file) and file.exists():
            with self._store.open(alone=True) as store:
                old = examples_file.read(file) if file.exists() else []
                forgotten = ForgottenUsers(store)
                _write(store, {e["id"]: e for e in old if not forgotten.had(e)}, revises=True)
            file.unlink(missing_ok=True)
        with self._store.open(alone=alone) as store:
            yield store


def forget_in_old_file(file: Path, who: Identity, requests: Iterable[str]) -> None:
    """Delete a user's examples from an older release's file, which several stores may share."""
    if ids := _ids_from(who, requests, examples_file.read(file)):
        examples_file.delete(file, ids)


def _ids_from(who: Identity, requests: Iterable[str], stored: Sequence[Stored]) -> list[str]:
    theirs = {e["id"]: e for e in stored if (e["owner"], e["user"]) == (who.owner or "", who.user)}
    said = {fold(text.strip()) for text in (*requests, *(e["text"] for e in theirs.values()))}
    return [e["id"] for e in stored if e["id"] in theirs or (e["text"] and fold(e["text"]) in said)]


def _get(store: BaseStore, id: str) -> Stored | None:
    item = store.get(_EXAMPLES, id)
    return check_version([item], FORMAT_VERSION, "learned examples")[0].value if item else None


def _oldest_first(store: BaseStore, **fields: str) -> list[Stored]:
    items = check_version(items_in(store, _EXAMPLES, **fields), FORMAT_VERSION, "learned examples")
    return sorted((item.value for item in items), key=lambda each: each["turn"])


def _write(store: BaseStore, changes: Mapping[str, Stored | None], revises: bool = False) -> None:
    """Store changes, where None deletes. `revises` is for any that may touch accepted ones."""
    stamp = {"version": FORMAT_VERSION}
    puts = [PutOp(_EXAMPLES, id, new and new | stamp, index=False) for id, new in changes.items()]
    if revises:
        puts.append(PutOp(_REVISION, "examples", {"id": new_id(), **stamp}, index=False))
    for start in range(0, len(puts), _BATCH):
        store.batch(puts[start : start + _BATCH])


def _make_room(store: BaseStore) -> None:
    """A tenth of the room is freed at once, since that takes reading every candidate."""
    if store.search(_EXAMPLES, filter={"status": "candidate"}, offset=MAX_CANDIDATES, limit=1):
        waiting = _oldest_first(store, status="candidate")
        waiting.sort(key=lambda each: each["source"] != "model")
        kept = MAX_CANDIDATES - MAX_CANDIDATES // 10
        _write(store, {each["id"]: None for each in waiting[:-kept]})
