"""The program that copies a user's files; see `snapshots`. It imports nothing of Retinue's.

It reads pairs of paths as JSON, and exits with a message at the first file that it cannot copy.
"""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

_WAIT_FOR_LOCK_SECONDS = 5


def has_a_log(database: Path) -> bool:
    """Whether SQLite keeps some of its rows in another file, as it does while it is in use."""
    return any(Path(f"{database}-{log}").exists() for log in ("wal", "journal"))


def copy(source: Path, target: Path) -> None:
    with source.open("rb") as file:
        is_sqlite = file.read(16) == b"SQLite format 3\0"
    if not (is_sqlite and has_a_log(source)):
        shutil.copyfile(source, target)
        return
    # A database that is in use is only whole together with its log.
    address = f"{source.as_uri()}?mode=ro"
    with (
        closing(sqlite3.connect(address, _WAIT_FOR_LOCK_SECONDS, uri=True)) as original,
        closing(sqlite3.connect(target)) as snapshot,
    ):
        original.execute("BEGIN")
        original.execute("SELECT count(*) FROM sqlite_master")  # a backup would wait without end
        original.backup(snapshot)
        snapshot.execute("PRAGMA journal_mode = DELETE")


if __name__ == "__main__":
    for source, target in json.load(sys.stdin):
        try:
            copy(Path(source), Path(target))
        except (OSError, sqlite3.Error) as error:
            sys.exit(json.dumps([source, str(getattr(error, "strerror", None) or error)]))
