"""Memory and learned examples in PostgreSQL, where every machine of a cluster sees them."""

import json
import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import psycopg
from langgraph.store.base import BaseStore
from psycopg.types.json import set_json_dumps

from retinue.core.errors import StoreError, missing_extra
from retinue.core.forking import around_fork
from retinue.core.names import new_id
from retinue.core.private_files import compact
from retinue.storage.forgotten import ForgottenUsers
from retinue.storage.items import ItemStore
from retinue.storage.postgres.link import LOSE_IF_STALLED, Link, WatchedConnection, execute
from retinue.storage.rows import hold, lock_key

if TYPE_CHECKING:
    from langgraph.store.postgres import PostgresStore

_ALONE = lock_key("/items")
# A document's index stays on its machine, as the document does.
_SHARED = "FROM store WHERE json_extract(CAST(value AS TEXT), '$.passages') IS NULL"
_MOVE_IN = """
INSERT INTO store (prefix, key, value, created_at, updated_at)
VALUES (%s, %s, %s::jsonb, %s::timestamp AT TIME ZONE 'UTC', %s::timestamp AT TIME ZONE 'UTC')
ON CONFLICT (prefix, key) DO UPDATE SET value = excluded.value, updated_at = excluded.updated_at
WHERE store.updated_at < excluded.updated_at
"""
# Routers read the examples again only when their revision changes, whichever machine's was later.
_REVISE = """
UPDATE store SET value = value || jsonb_build_object('id', ?::text)
WHERE prefix = 'retinue.revision'
"""


class PostgresItems(ItemStore):
    """LangGraph's own store, in Retinue's schema. It takes over what the file in `home` holds."""

    def __init__(self, link: Link, home: Path) -> None:
        super().__init__(home)
        self._link, self._is_set_up = link, False
        self._start_afresh()
        around_fork(self, in_child=PostgresItems._start_afresh)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._connection: WatchedConnection | None = None

    @property
    def exists(self) -> bool:
        return True

    @contextmanager
    def open(self, *, alone: bool = False) -> Iterator[BaseStore]:
        with self._database() as database, database.transaction():
            if alone:
                hold(partial(execute, database), _ALONE)
            yield _store_on(database)

    def erase_deleted(self) -> None:
        with self._database() as database, database.patient():
            execute(database, "VACUUM store")

    @contextmanager
    def _database(self) -> Iterator[WatchedConnection]:
        try:
            with self._lock:
                if self._connection:
                    with suppress(psycopg.Error):  # closes one that has ended while it was idle
                        execute(self._connection, "SELECT")
                if not self._connection or self._connection.closed:
                    self._connection = self._link.connect(LOSE_IF_STALLED)
                    set_json_dumps(_as_jsonb, self._connection)
                if not self._is_set_up:
                    self._set_up()
                    self._is_set_up = True
                yield self._connection
        except psycopg.Error as error:
            raise self._link.failure(error) from error

    def _set_up(self) -> None:
        with self._link.connect() as database:  # the lock ends with it
            # The set-up's CREATE INDEX CONCURRENTLY would deadlock with one who waits for the lock.
            while execute(database, "SELECT pg_try_advisory_lock(?)", lock_key("/store")) != [True]:
                time.sleep(0.05)
            _store_on(database).setup()
            if self.file and self.file.exists():
                with self._connect(self.file) as local:
                    _move(local, database)


def _store_on(database: WatchedConnection) -> "PostgresStore":
    if not find_spec("langgraph.store.postgres"):
        raise StoreError(str(missing_extra("Memory in PostgreSQL", "postgres")))
    from langgraph.store.postgres import PostgresStore

    return PostgresStore(database)


def _as_jsonb(value: object) -> str:
    return _without_nul(json.dumps(value))


def _without_nul(encoded: str) -> str:
    """A `jsonb` cannot hold NUL, so it becomes the replacement character."""
    return re.sub(r"(\\\\)|\\u0000", lambda found: found[1] or "\ufffd", encoded)


def _move(local: sqlite3.Connection, database: WatchedConnection) -> None:
    """Move a machine's items into PostgreSQL.

    Of two with one key the later is kept, and a forgotten user's are dropped.
    """
    if not local.execute("SELECT 1 FROM sqlite_master WHERE name = 'store'").fetchone():
        return
    columns = "strftime('%s', created_at), prefix, key, CAST(value AS TEXT), created_at, updated_at"
    if rows := local.execute(f"SELECT {columns} {_SHARED}").fetchall():
        with database.transaction():
            hold(partial(execute, database), _ALONE)  # `forget` comes wholly before or after
            forgotten = ForgottenUsers(_store_on(database))
            kept = [
                (prefix, key, _without_nul(value), *times)
                for made, prefix, key, value, *times in rows
                if not forgotten.had(json.loads(value), int(made))
            ]
            database.cursor().executemany(_MOVE_IN, kept)
            execute(database, _REVISE, new_id())
        local.execute(f"DELETE {_SHARED}")
        compact(local)
