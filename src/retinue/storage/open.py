"""Which store a team uses, and opening it."""

import os
import re
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from retinue.core.errors import ConfigError, missing_extra
from retinue.core.private_files import DEFAULT_HOME
from retinue.storage.memory import MemoryStore
from retinue.storage.store import Store

IN_MEMORY = ":memory:"


def default_home() -> Path:
    return Path(os.environ.get("RETINUE_HOME") or DEFAULT_HOME).expanduser().absolute()


def store_location(own: object, default: object) -> object:
    """The one order, in Python and on the command line: the team's, RETINUE_STORE, the default."""
    return own if own is not None else os.environ.get("RETINUE_STORE", "").strip() or default


def open_store(where: object) -> Store:
    if not isinstance(where, str | PathLike):
        raise ConfigError(
            f"store= takes a SQLite path or a PostgreSQL URL, not a {type(where).__name__}. "
            "For a LangGraph store or checkpointer, use team.compile(store=, checkpointer=)."
        )
    text = str(where)
    if text == IN_MEMORY:
        return MemoryStore()
    from retinue.storage.adoption import adopt

    if text.startswith(("postgresql://", "postgres://")):  # libpq takes both, and hosts give either
        if not find_spec("psycopg"):
            raise missing_extra("A store in PostgreSQL", "postgres")
        from retinue.storage.postgres.store import PostgresStore

        shared = PostgresStore(text, default_home())
        shared.former_files = adopt(default_home(), shared.home, None)
        return shared
    if "://" in text:
        scheme = text.partition("://")[0]
        raise ConfigError(f"{scheme}:// is no store. Give a file's path, or a postgresql:// URL.")
    if re.search(r"(^|\s)(host|dbname|password)\s*=", text):  # else a file would bear the password
        raise ConfigError("Give PostgreSQL's settings as postgresql://USER:PASSWORD@HOST/DATABASE.")
    from retinue.storage.sqlite import SqliteStore

    path = Path(text).expanduser().absolute()
    store = SqliteStore(path / "runs.sqlite" if path.is_dir() or not path.suffix else path)
    store.former_files = adopt(store.path.parent, store.home, store.path)
    return store
