"""Keeping Retinue's files private: from other accounts, from git, and once rows are deleted."""

import os
import re
import sqlite3
from contextlib import suppress
from pathlib import Path

DEFAULT_HOME = ".retinue"
BESIDE = "-files"
"""Ends the name of the folder that a SQLite store has beside its file."""


def private_folder(folder: Path) -> Path:
    """Create a private folder, and any above it that is missing. An existing one is left alone."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    for each in reversed(missing):
        each.mkdir(mode=0o700, exist_ok=True)
    if missing:
        make_private(missing[-1])
    return folder


def private_file(path: Path) -> Path:
    """Create a private file. One that exists is not opened, as closing would drop its locks."""
    private_folder(path.parent)
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    return path


def make_private(folder: Path) -> None:
    """Hide a folder from other accounts and from git. It must hold only Retinue's own files."""
    folder.chmod(0o700)
    if not (ignored := folder / ".gitignore").exists():
        private_file(ignored).write_text("*\n")


def is_part_of_a_store(path: str) -> bool:
    """Return whether a path is a store's SQLite file or its log, whatever the store is called."""
    mark = re.sub(r"-(?:wal|shm|journal)$", "", path) + f"{BESIDE}/.gitignore"
    return os.path.isfile(mark) and os.path.getsize(mark) == len("*\n")  # noqa: PTH113, PTH202


def compact(database: sqlite3.Connection) -> None:
    """Rewrite a SQLite database, so that neither its file nor its log holds a deleted row."""
    database.execute("VACUUM")
    if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("another program keeps its log from being emptied")
