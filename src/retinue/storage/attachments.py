"""Copying the files that come with a request into its run's folder."""

import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from os import PathLike
from pathlib import Path

from retinue.core.errors import InputError, StoreError
from retinue.core.limits import MAX_ATTACHMENT_BYTES


def check_attachments(files: Iterable[str | PathLike[str]]) -> dict[str, Path]:
    """The files by name, if all of them can be attached."""
    named: dict[str, Path] = {}
    for file in files:
        path = Path(file).expanduser()
        if not path.is_file():
            problem = "it is a folder" if path.is_dir() else "there is no such file"
            raise InputError(f"Cannot attach {path}: {problem}.")
        if path.stat().st_size > MAX_ATTACHMENT_BYTES:
            raise InputError(f"Cannot attach {path}: it is over {MAX_ATTACHMENT_BYTES >> 30} GB.")
        if not named.setdefault(path.name, path).samefile(path):
            raise InputError(f"Two attached files are named {path.name}. Rename one of them.")
    return named


def copy_attachments(files: dict[str, Path], folder: Path) -> None:
    for name, source in files.items():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            _copy(source, folder / name)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"Cannot copy {source} into the run's workspace: {error}") from error


def _copy(source: Path, target: Path) -> None:
    if not Path(f"{source}-wal").exists():
        shutil.copyfile(source, target)
        return
    # The latest rows of a SQLite database that is in use lie in its log, not in its file.
    with (
        closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as original,
        closing(sqlite3.connect(target)) as copy,
    ):
        original.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")
