"""Runs in the `retinue` schema of a PostgreSQL database."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from retinue.core.errors import ConfigError
from retinue.core.text import one_line
from retinue.storage.blobs import Blobs
from retinue.storage.schema import FORMAT_VERSION, upgrade
from retinue.storage.sql import SqlStore
from retinue.storage.store import RunBusy

_SESSION = """
SET search_path = retinue; SET lock_timeout = '15s'; SET tcp_keepalives_idle = 10
"""
_BEGIN = "CREATE SCHEMA IF NOT EXISTS retinue; CREATE TABLE format AS SELECT 0 AS version"


class PostgresStore(SqlStore):
    def __init__(self, url: str, home: Path) -> None:
        super().__init__()
        try:
            parts = conninfo_to_dict(url)
        except psycopg.Error:  # its message may quote the password
            raise ConfigError(
                "The store's URL must read postgresql://USER:PASSWORD@HOST/DATABASE"
            ) from None
        self._url, self._name = url, f"{parts.get('host', 'localhost')}/{parts.get('dbname', '')}"
        self.home, self.place = home, f"in PostgreSQL at {self._name}"
        self.blobs = Blobs(home / f"contents-{_key(self._name) % 10**8}")
        self._connection: psycopg.Connection[Any] | None = None
        self._held: set[str] = set()

    def _execute(self, statement: str, *values: object) -> list[Any]:
        cursor = self._database().execute(statement.replace("?", "%s"), values)
        return [row[0] for row in cursor] if cursor.description else []

    def _transaction(self) -> AbstractContextManager[object]:
        return self._database().transaction()

    def _lock(self, run: str) -> Callable[[], object]:
        """The server lets go of an advisory lock when its connection ends."""
        if run in self._held or self._execute("SELECT pg_try_advisory_lock(?)", _key(run)) != [
            True
        ]:
            raise RunBusy(run)
        self._held.add(run)

        def unlock() -> None:
            self._held.discard(run)
            self._execute("SELECT pg_advisory_unlock(?)", _key(run))

        return unlock

    def _explain(self, error: Exception) -> str:
        return f"{self._name}: {one_line(str(error), 300)}. Mend that, then resume the run."

    def _database(self) -> psycopg.Connection[Any]:
        if self._connection is None or self._connection.closed:
            database = psycopg.connect(self._url, autocommit=True, connect_timeout=10)
            database.execute(_SESSION)
            with database.transaction():
                database.execute("SELECT pg_advisory_xact_lock(%s)", [_key("/set-up")])
                tables = (
                    "SELECT 1 FROM pg_tables WHERE schemaname = 'retinue' AND tablename = 'format'"
                )
                if not database.execute(tables).fetchone():
                    database.execute(_BEGIN)
                ((version,),) = database.execute("SELECT version FROM format")
                if steps := upgrade(version, self._name, postgres=True):
                    database.execute(f"{steps} UPDATE format SET version = {FORMAT_VERSION}")
            self._connection = database
        return self._connection


def _key(text: str) -> int:
    return int.from_bytes(hashlib.sha256(f"retinue {text}".encode()).digest()[:8], signed=True)
