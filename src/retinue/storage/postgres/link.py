"""Connecting to PostgreSQL, where everything lies in the schema `retinue`."""

from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from retinue.core.errors import ConfigError
from retinue.core.text import one_line
from retinue.storage.rows import hold, lock_key
from retinue.storage.schema import FORMAT_VERSION, upgrade

_SESSION = """
SET search_path = retinue; SET lock_timeout = '15s'; SET tcp_keepalives_idle = 10;
SET default_transaction_isolation = 'read committed';
"""
_IS_SET_UP = "SELECT 1 FROM pg_tables WHERE schemaname = 'retinue' AND tablename = 'format'"
_BEGIN = "CREATE SCHEMA IF NOT EXISTS retinue; CREATE TABLE format AS SELECT 0 AS version"


class Link:
    def __init__(self, url: str) -> None:
        try:
            parts = conninfo_to_dict(url)
        except psycopg.Error:  # its message may quote the password
            raise ConfigError(
                "The store's URL must read postgresql://USER:PASSWORD@HOST/DATABASE"
            ) from None
        self.name = f"{parts.get('host', 'localhost')}/{parts.get('dbname', '')}"
        self.port = parts.get("port", "5432")
        self.in_use = True
        """False once its store is gone, so that threads which only wait can end."""
        self._url = url
        self._is_current = False

    def connect(self, settings: str = "") -> psycopg.Connection[Any]:
        database = psycopg.connect(self._url, autocommit=True, connect_timeout=10)
        database.execute(_SESSION + settings)
        if not self._is_current:
            with database.transaction():
                hold(partial(execute, database), lock_key("/set-up"))
                if not execute(database, _IS_SET_UP):
                    execute(database, _BEGIN)
                (version,) = execute(database, "SELECT version FROM format")
                if version != FORMAT_VERSION:
                    upgrade(partial(execute, database), version, self.name, postgres=True)
                    execute(database, "UPDATE format SET version = ?", FORMAT_VERSION)
            self._is_current = True
        return database

    def explain(self, error: Exception) -> str:
        cause = one_line(str(error), 300)
        return f"{self.name}: {cause}. Once that is mended, the run can be resumed."


def execute(database: psycopg.Connection[Any], statement: str, *values: object) -> list[Any]:
    cursor = database.execute(statement.replace("?", "%s"), values or None)
    return [row[0] for row in cursor] if cursor.description else []
