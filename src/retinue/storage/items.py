"""The LangGraph store that holds a team's memory and its learned examples."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import filelock
from langgraph.store.base import BaseStore, Item, Op, Result
from langgraph.store.memory import InMemoryStore

from retinue.core.errors import StoreError, missing_extra
from retinue.core.private_files import compact, private_file
from retinue.core.threads import in_thread

FILE_NAME = "memory.sqlite"

_PAGE = 5_000


class ItemStore:
    """The `given` store, or else a SQLite file in `home`, or else memory. Its methods block."""

    def __init__(
        self, home: Path | None, given: BaseStore | None = None, name: str = FILE_NAME
    ) -> None:
        self.file = home / name if home and not given else None
        self._kept = given or InMemoryStore()
        self._lock = threading.Lock()

    @property
    def exists(self) -> bool:
        """Whether the store can be opened without creating a file."""
        return not self.file or self.file.exists()

    @contextmanager
    def open(self, *, alone: bool = False) -> Iterator[BaseStore]:
        """Open the store. Callers that ask for it `alone` take turns, across all processes."""
        if not self.file:
            with self._lock if alone else nullcontext():
                yield self._kept
            return
        if not has_sqlite_store():
            raise StoreError(str(missing_extra(f"Using {self.file}", "routing")))
        from langgraph.store.sqlite import SqliteStore

        lock = filelock.FileLock(self.file.with_suffix(".lock"), mode=0o600)
        with self._connect(self.file) as database:
            database.execute("PRAGMA secure_delete = ON")
            store = SqliteStore(database)
            with lock:
                store.setup()
            with lock if alone else nullcontext():
                yield store

    def erase_deleted(self) -> None:
        """Leave nothing of what has been deleted in the file."""
        if self.file and self.exists:
            with self._connect(self.file) as database:
                compact(database)

    @contextmanager
    def _connect(self, file: Path) -> Iterator[sqlite3.Connection]:
        """Connect for one use, so that no connection is carried into a forked process."""
        try:
            with closing(sqlite3.connect(private_file(file), 30, isolation_level=None)) as database:
                yield database
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"{file} cannot be used: {error}. "
                "Check its permissions, or move the file away to start afresh."
            ) from None


class StoreForTools(BaseStore):
    """What tools get if the team names no store. It is apart from memory, which has its users."""

    def __init__(self, home: Path | None) -> None:
        self._items = ItemStore(home, name="tools.sqlite")

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        with self._items.open() as store:
            return store.batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await in_thread(self.batch, ops)


def has_sqlite_store() -> bool:
    return find_spec("langgraph.store.sqlite") is not None


def items_in(store: BaseStore, namespace: tuple[str, ...], **fields: Any) -> list[Item]:
    """List the items in the namespace and below it, or only those that have these `fields`."""
    most = _PAGE
    # Pages may overlap where items have one time, so they are only for a store that caps a limit.
    while len(found := store.search(namespace, filter=fields or None, limit=most)) == most:
        most *= 10
    while page := store.search(namespace, filter=fields or None, limit=_PAGE, offset=len(found)):
        found += page
    # Some stores match a prefix letter by letter, which would give "ann" Anna's items.
    return [item for item in found if tuple(item.namespace[: len(namespace)]) == namespace]


def check_version(items: list[Item], known: int, what: str) -> list[Item]:
    if any(item.value["version"] > known for item in items):
        raise StoreError(f"A newer Retinue wrote this team's {what}. Upgrade Retinue.")
    return items
