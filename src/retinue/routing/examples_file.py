"""The SQLite file in which learned examples of formats 1 and 2 lie, until they are moved."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from retinue.core.errors import StoreError
from retinue.core.private_files import compact

FILE_NAME = "examples.sqlite"


def read(file: Path) -> list[dict[str, Any]]:
    with _opened(file) as database:
        if not database.execute("PRAGMA user_version").fetchone()[0]:  # it was never set up
            return []
        database.row_factory = sqlite3.Row
        rows = database.execute("SELECT * FROM examples")
        return [{"owner": "", "user": "", **row} for row in rows]


def delete(file: Path, ids: list[str]) -> None:
    with _opened(file) as database:
        database.executemany("DELETE FROM examples WHERE id = ?", zip(ids))
        compact(database)


@contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(file, timeout=30, isolation_level=None)) as database:
            yield database
    except sqlite3.Error as error:
        raise StoreError(
            f"The learned examples in {file} cannot be used: {error}. "
            "Check its permissions, or move the file away to start afresh."
        ) from None
