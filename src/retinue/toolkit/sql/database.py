"""One connection to a run's SQLite files, on which nothing but reading is possible."""

import re
import sqlite3
import threading
import time
from collections.abc import Mapping
from pathlib import Path

SECONDS = 10.0
_LONGEST_VALUE = 16_000_000

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_READING_PRAGMAS = {
    "data_version",  # full-text search asks for it
    "foreign_key_list",
    "index_info",
    "index_list",
    "table_info",
    "table_list",
    "table_xinfo",
}
_UNSAFE_FUNCTIONS = {"load_extension", "fts3_tokenizer"}


def sqlite_files(files: Mapping[str, Path]) -> dict[str, Path]:
    """The files that are SQLite databases, whatever they are called."""
    return {name: path for name, path in files.items() if _is_sqlite(path)}


class Database:
    """A single file is `main`. Several are each a schema, named after the file."""

    def __init__(self, files: Mapping[str, Path], abandoned: threading.Event) -> None:
        self.schemas: list[str] = []
        self.left_out: list[str] = []
        self._abandoned = abandoned
        self.allow(SECONDS)
        alone = next(iter(files.values())) if len(files) == 1 else None
        self._connection = sqlite3.connect(
            _read_only(alone) if alone else ":memory:", uri=True, isolation_level=None
        )
        try:
            if alone:
                self.schemas.append("main")
            else:
                self._attach(files)
            self._lock_down()
        except sqlite3.Error:
            self.close()
            raise

    def allow(self, seconds: float) -> None:
        """Interrupt whatever is still running this long from now."""
        self._deadline = time.monotonic() + seconds

    def expired(self) -> bool:
        return self._abandoned.is_set() or time.monotonic() > self._deadline

    def execute(self, query: str, *parameters: object) -> sqlite3.Cursor:
        return self._connection.execute(query, parameters)

    def close(self) -> None:
        self._connection.close()

    def _attach(self, files: Mapping[str, Path]) -> None:
        room = self._connection.getlimit(sqlite3.SQLITE_LIMIT_ATTACHED)
        self.left_out = list(files)[room:]
        for name, path in list(files.items())[:room]:
            schema = re.sub(r"\W", "_", Path(name).stem).lower()
            while schema in ("main", "temp", *self.schemas):
                schema += "_"
            self.execute("ATTACH ? AS ?", _read_only(path), schema)
            self.schemas.append(schema)

    def _lock_down(self) -> None:
        self.execute("PRAGMA query_only = ON")
        self._connection.text_factory = lambda raw: raw.decode(errors="replace")
        self._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
        self._connection.set_progress_handler(self.expired, 1000)
        self._connection.set_authorizer(_authorize)


def _is_sqlite(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except OSError:
        return False


def _read_only(path: Path) -> str:
    return f"{path.resolve().as_uri()}?mode=ro"


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_FUNCTION:
        allowed = second not in _UNSAFE_FUNCTIONS
    elif action == sqlite3.SQLITE_PRAGMA:
        allowed = (first or "").lower() in _READING_PRAGMAS
    elif action == sqlite3.SQLITE_UPDATE:
        # Opening a virtual table such as json_each asks for this, and writes nothing.
        allowed = first == "sqlite_master"
    else:
        allowed = action in _READING
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
