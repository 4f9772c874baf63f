"""Moving memory and learned examples to where a store of format 3 keeps them.

Until then, all the stores in a folder shared that folder's two files. Each of those stores gets a
copy, less what came from the others' runs, since only the store with those runs can tell whose it
is and forget it. The old files stay for stores that have not been opened since.
"""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import filelock

from retinue.core.errors import StoreError
from retinue.core.private_files import BESIDE, compact, private_file, private_folder
from retinue.storage.schema import FIRST_WITH_USERS

# A file of the same name may be the user's own, and then its query finds nothing.
_SHARED_FILES = {
    "memory.sqlite": "SELECT 1 FROM store WHERE prefix LIKE 'retinue.memory.%' LIMIT 1",
    "examples.sqlite": "SELECT turn, id, text, agent, source, status FROM examples LIMIT 1",
}
_DROP_MEMORIES = """
DELETE FROM store WHERE prefix NOT LIKE 'retinue.memory.%'
OR json_extract(CAST(value AS TEXT), '$.run') IN (SELECT id FROM temp.others)
"""
_DROP_EXAMPLES = "DELETE FROM examples WHERE text IN (SELECT id FROM temp.others)"


def adopt(folder: Path, home: Path, store_file: Path | None) -> list[Path]:
    """Copy the folder's shared files into `home`, once. Returns those that `home` was given."""
    adopted = []
    for name, is_ours in _SHARED_FILES.items():
        old, done = folder / name, home / f"{name}.adopted"
        if old.is_file() and (done.exists() or _inherits(folder, store_file, old, is_ours)):
            try:
                with filelock.FileLock(private_folder(home) / "adopting.lock", mode=0o600):
                    if not done.exists() and not (home / name).exists():
                        _copy(old, home / name, store_file)
                    private_file(done)
            except (OSError, sqlite3.Error) as error:
                raise StoreError(f"Cannot copy {old} into {home}: {error}.") from error
            adopted.append(old)
    return adopted


def _inherits(folder: Path, store_file: Path | None, old: Path, is_ours: str) -> bool:
    """Return whether a store gets a copy of the old file. A new one beside others does not."""
    if not _read(old, is_ours):
        return False
    if store_file is None or not _other_stores(folder, store_file):
        return True
    return any(
        0 < version < FIRST_WITH_USERS for version in _read(store_file, "PRAGMA user_version")
    )


def _other_stores(folder: Path, store_file: Path | None) -> list[Path]:
    stores = (each.with_name(each.name.removesuffix(BESIDE)) for each in folder.glob(f"*{BESIDE}"))
    return [store for store in stores if store != store_file and store.is_file()]


def _copy(old: Path, new: Path, store_file: Path | None) -> None:
    stores = _other_stores(old.parent, store_file)
    if old.name == "memory.sqlite":
        drop = _DROP_MEMORIES
        others = {run for store in stores for run in _read(store, "SELECT id FROM runs")}
    else:  # An example names no run, so its text is what ties it to one.
        drop = _DROP_EXAMPLES
        others = _requests(stores) - _requests([store_file] if store_file else [])
    draft = private_file(new.with_suffix(".draft"))
    with closing(_read_only(old)) as source, closing(sqlite3.connect(draft)) as copy:
        source.backup(copy)
        with copy:
            copy.execute("CREATE TEMP TABLE others (id TEXT)")
            copy.executemany("INSERT INTO others VALUES (?)", zip(others))
            copy.execute(drop)
        compact(copy)
    draft.replace(new)


def _requests(stores: Iterable[Path]) -> set[str]:
    query = "SELECT json_extract(event, '$.request') FROM events WHERE seq = 1"
    return {request.strip() for store in stores for request in _read(store, query) if request}


def _read(path: Path, query: str) -> list[Any]:
    try:
        with closing(_read_only(path)) as database:
            return [row[0] for row in database.execute(query)]
    except sqlite3.Error:
        return []


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)
