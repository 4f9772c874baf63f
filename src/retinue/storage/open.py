"""From the `store=` setting to a store."""

from os import PathLike
from pathlib import Path

from retinue.core.errors import ConfigError
from retinue.storage.memory import MemoryStore
from retinue.storage.store import Store


def open_store(where: object) -> Store:
    if where is None:
        return MemoryStore()
    if isinstance(where, Store):
        return where
    if not isinstance(where, str | PathLike):
        raise ConfigError(
            f"store= takes the path of a SQLite file, not a {type(where).__name__}. "
            "For a LangGraph store or checkpointer, use team.compile(store=, checkpointer=)."
        )
    text = str(where).removeprefix("sqlite:///")
    if text == ":memory:":
        return MemoryStore()
    if "://" in text:
        raise ConfigError(f"{text.partition('://')[0]}:// is no store. Give a SQLite file's path.")
    from retinue.storage.sqlite import SqliteStore

    path = Path(text).expanduser().absolute()
    return SqliteStore(path / "runs.sqlite" if path.is_dir() or not path.suffix else path)
