"""One connection to a run's SQLite files, on which nothing but reading is possible."""

import re
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from retinue.toolkit.sql.database import Database, QueryError, Remark, Rows
from retinue.toolkit.sql.schema import Table
from retinue.toolkit.sql.sqlite_schema import read_tables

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


class Sqlite(Database):
    """A single file is `main`. Several are each a schema, named after the file."""

    dialect = "SQLite"

    def __init__(
        self, files: Mapping[str, Path], copies: Path | None, abandoned: threading.Event
    ) -> None:
        """`copies` holds the tables of other kinds of file. It becomes the schema `files`."""
        super().__init__(abandoned)
        alone = next(iter(files.values())) if len(files) == 1 else None
        self._schemas = ["main"] if alone else []
        with _translated():
            self._connection = sqlite3.connect(
                _read_only(alone) if alone else ":memory:", uri=True, isolation_level=None
            )
            try:
                self._attach([("files", copies)] if copies else [], {} if alone else files)
                self._lock_down()
            except sqlite3.Error:
                self.close()
                raise

    def execute(self, query: str) -> Rows:
        with _translated():
            cursor = self._connection.execute(query)
        return Rows([column[0] for column in cursor.description or ()], _rows(cursor))

    def tables(self) -> list[Table]:
        with _translated():
            return read_tables(self._connection, self._schemas)

    def close(self) -> None:
        self._connection.close()

    def _attach(self, last: list[tuple[str, Path]], files: Mapping[str, Path]) -> None:
        room = self._connection.getlimit(sqlite3.SQLITE_LIMIT_ATTACHED) - len(last)
        if left_out := list(files)[room:]:
            self.remarks.append(Remark(f"Too many databases; not opened: {', '.join(left_out)}"))
        for name, path in [*list(files.items())[:room], *last]:
            schema = re.sub(r"\W", "_", Path(name).stem).lower()
            while schema in ("main", "temp", *self._schemas):
                schema += "_"
            self._connection.execute("ATTACH ? AS ?", (_read_only(path), schema))
            self._schemas.append(schema)

    def _lock_down(self) -> None:
        self._connection.execute("PRAGMA query_only = ON")
        self._connection.text_factory = lambda raw: raw.decode(errors="replace")
        self._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
        self._connection.set_progress_handler(self.expired, 1000)
        self._connection.set_authorizer(_authorize)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, ValueError) as error:
        raise QueryError(str(error)) from error


def _rows(cursor: sqlite3.Cursor) -> Iterator[Any]:
    with _translated():
        while (row := cursor.fetchone()) is not None:
            yield row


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
