"""From the `store=` setting to a store."""

import os
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from retinue.core.errors import ConfigError, missing_extra
from retinue.storage.memory import MemoryStore
from retinue.storage.store import Store


def default_home() -> Path:
    return Path(os.environ.get("RETINUE_HOME") or ".retinue").expanduser()


def open_store(where: object) -> Store:
    if where is None:
        return MemoryStore()
    if not isinstance(where, str | PathLike):
        raise ConfigError(
            f"store= takes a SQLite path or a PostgreSQL URL, not a {type(where).__name__}. "
            "For a LangGraph store or checkpointer, use team.compile(store=, checkpointer=)."
        )
    text = str(where).removeprefix("sqlite:///")
    if text == ":memory:":
        return MemoryStore()
    if text.startswith(("postgresql://", "postgres://")):
        if not find_spec("psycopg"):
            raise missing_extra("A store in PostgreSQL", "postgres")
        from retinue.storage.postgres.store import PostgresStore

        return PostgresStore(text, default_home().absolute())
    if "://" in text:
        scheme = text.partition("://")[0]
        raise ConfigError(f"{scheme}:// is no store. Give a file's path, or a postgresql:// URL.")
    from retinue.storage.sqlite import SqliteStore

    path = Path(text).expanduser().absolute()
    return SqliteStore(path / "runs.sqlite" if path.is_dir() or not path.suffix else path)
