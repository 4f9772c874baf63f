"""Connecting to PostgreSQL, where everything lies in the schema `retinue`."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import inf
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict

from retinue.core.errors import ConfigError, StoreError
from retinue.core.text import one_line
from retinue.storage.rows import hold, lock_key
from retinue.storage.schema import FORMAT_VERSION, upgrade

T = TypeVar("T")

SILENCE_SECONDS = 20  # longer than the wait for a lock
LOSE_IF_STALLED = "SET idle_in_transaction_session_timeout = '5s'"
"""A process that stalls in a transaction loses its connection, and with it its locks."""

# By keepalives, each end finds within half a minute that the other's machine has gone.
_UNLESS_IN_THE_URL = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
_SESSION = """
SET search_path = retinue; SET lock_timeout = '15s';
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
SET default_transaction_isolation = 'read committed';
"""
# After a bare @ or / in a password, libpq takes the rest for a host or a name, which errors show.
_STRAY_AT = re.compile(r"\w+://(?:[^@/]*@)?+[^?]*@")
_IS_SET_UP = "SELECT 1 FROM pg_tables WHERE schemaname = 'retinue' AND tablename = 'format'"


class WatchedConnection(psycopg.Connection[Any]):
    """A connection that gives up on a silent server, even if that server's machine answers."""

    _is_patient = False

    @contextmanager
    def patient(self) -> Iterator[None]:
        """Wait without limit inside, for statements whose time grows with the database."""
        self._is_patient = True
        try:
            yield
        finally:
            self._is_patient = False

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._until_silence(gen), *args, **kwargs)

    def _until_silence(self, exchange: PQGen[T]) -> PQGen[T]:
        """Pass an exchange on until the server falls silent. Psycopg polls it often."""
        limit, heard = inf if self._is_patient else SILENCE_SECONDS, time.monotonic()
        try:
            awaited = next(exchange)
            while (ready := (yield awaited)) or time.monotonic() - heard < limit:
                heard = time.monotonic() if ready else heard
                awaited = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result
        self.pgconn.finish()
        raise psycopg.OperationalError(f"the server has not answered for {limit} s")


class Link:
    def __init__(self, url: str) -> None:
        parts = _parts_of(url)
        self.name = f"{parts.get('host', 'localhost')}/{parts.get('dbname', '')}"
        self.port = parts.get("port", "5432")
        self.in_use = True
        """Whether the link's store still exists. Without it, threads that only wait can end."""
        self._options: dict[str, Any] = {**_UNLESS_IN_THE_URL, **parts, "client_encoding": "UTF8"}
        self._is_current = False

    def connect(self, settings: str = "") -> WatchedConnection:
        database = WatchedConnection.connect(autocommit=True, **self._options)
        database.execute(_SESSION + settings)
        if not self._is_current:
            with database.transaction():
                hold(partial(execute, database), lock_key("/set-up"))
                if not execute(database, _IS_SET_UP):
                    self._begin(database)
                (version,) = execute(database, "SELECT version FROM format")
                if version != FORMAT_VERSION:
                    with database.patient():
                        upgrade(partial(execute, database), version, self.name, postgres=True)
                    execute(database, "UPDATE format SET version = ?", FORMAT_VERSION)
            self._is_current = True
        return database

    def _begin(self, database: WatchedConnection) -> None:
        (encoding,) = execute(database, "SHOW server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):  # the second keeps any bytes as they are
            raise StoreError(
                f"The database {self.name} is in {encoding}, which cannot hold every text. "
                "Make one with: CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0"
            )
        # IF NOT EXISTS would need the right to create a schema, even if it exists.
        if not execute(database, "SELECT 1 FROM pg_namespace WHERE nspname = 'retinue'"):
            execute(database, "CREATE SCHEMA retinue")
        execute(database, "CREATE TABLE format AS SELECT 0 AS version")

    def failure(self, error: Exception) -> StoreError:
        return StoreError(f"Cannot use the store at {self.explain(error)}")

    def explain(self, error: Exception) -> str:
        cause = one_line(str(error), 300)
        end = "" if cause.endswith(("?", ".")) else "."
        return f"{self.name}: {cause}{end} Once that is mended, any run can be resumed."


def _parts_of(url: str) -> dict[str, Any]:
    with suppress(psycopg.Error):  # its message may quote the password
        if not _STRAY_AT.match(url):
            return conninfo_to_dict(url)
    raise ConfigError(
        "The store's URL must read postgresql://USER:PASSWORD@HOST/DATABASE. "
        "Within a part, write @ as %40, / as %2F and % as %25."
    )


def execute(database: psycopg.Connection[Any], statement: str, *values: object) -> list[Any]:
    cursor = database.execute(statement.replace("?", "%s"), values or None)
    return [row[0] for row in cursor] if cursor.description else []
