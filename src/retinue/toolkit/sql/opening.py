"""Find the data among a task's files, and open the engine that suits it."""

import re
import threading
from collections.abc import Callable, Hashable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import TypeVar

from retinue.core.errors import Mistake, missing_extra, without_install_command
from retinue.core.threads import in_thread
from retinue.toolkit.sql.database import Database, QueryError, Remark
from retinue.toolkit.sql.loaded import Loaded
from retinue.toolkit.sql.sqlite import Sqlite
from retinue.toolkit.tables.reading import MAYBE_TABLES, PARQUET, TABLES

T = TypeVar("T")

_MOST_FILES = 50
_ATTEMPTS = 3  # stored tables may be deleted between loading and opening
_PACKAGES = ("duckdb", "openpyxl", "xlrd")
_NO_DATA = (
    "No SQLite, CSV, JSON, Excel or Parquet table is attached. The user can attach one with --file."
)


async def on_database(files: Mapping[str, Path], work: Callable[[Database], T]) -> T:
    """Do the work on a thread. Cancelling stops its query."""
    abandoned = threading.Event()

    def blocking() -> T:
        databases = {n: path for n, path in files.items() if _starts(path, b"SQLite format 3\0")}
        others = {name: path for name, path in files.items() if name not in databases}
        for attempts_left in reversed(range(_ATTEMPTS)):
            tables, remarks = _load(others, not databases, abandoned)
            if not databases and not tables:
                raise Mistake(" ".join(f"{remark.text}." for remark in remarks) or _NO_DATA)
            try:
                with closing(_open(databases, tables, abandoned)) as database:
                    database.remarks += remarks
                    return work(database)
            except (QueryError, OSError) as error:
                if not (attempts_left and any(t.store.is_gone for t in tables.values())):
                    names = ", ".join(databases or tables)
                    raise Mistake(f"Cannot read {names}: {error}.") from error
        raise AssertionError("unreachable")

    try:
        return await in_thread(blocking)
    finally:
        abandoned.set()


def _open(
    databases: dict[str, Path], tables: dict[str, Loaded], abandoned: threading.Event
) -> Database:
    """With any SQLite file, everything is SQLite: one dialect, and a query can join it all."""
    if not tables:
        return Sqlite(databases, None, abandoned)
    from retinue.toolkit.sql.duck import Duck
    from retinue.toolkit.sql.loading import copy_for_sqlite

    if not databases:
        return Duck(tables, abandoned)
    with _lock(tuple(tables.values())):
        store, remarks = copy_for_sqlite(tuple(tables.items()))
    database = Sqlite(databases, store.path, abandoned)
    database.remarks += remarks
    return database


def _load(
    files: dict[str, Path], alone: bool, abandoned: threading.Event
) -> tuple[dict[str, Loaded], list[Remark]]:
    """`alone` tells that there is no SQLite file, which could be queried without the extra."""
    suffixes = {name: _suffix(name, path) for name, path in files.items()}
    wanted = [name for name, suffix in suffixes.items() if suffix in TABLES]
    # Most text and JSON files are no tables, so they only take the places that are left.
    possible = [name for name, suffix in suffixes.items() if suffix in MAYBE_TABLES]
    has_extra = all(map(find_spec, _PACKAGES))
    wanted += possible[: max(0, _MOST_FILES - len(wanted))] if has_extra or alone else []
    if not wanted:
        return {}, []
    if not has_extra:
        return {}, [Remark(without_install_command(missing_extra(f"Reading {wanted[0]}", "data")))]
    tables: dict[str, Loaded] = {}
    remarks = []
    if left_out := wanted[_MOST_FILES:]:
        remarks.append(
            Remark(f"Too many files; not opened: {len(left_out)}, from {left_out[0]} on")
        )
    for file in wanted[:_MOST_FILES]:
        with _lock(files[file]):
            loaded = [] if abandoned.is_set() else _load_file(files[file], suffixes[file])
        if isinstance(loaded, str):
            remarks.append(Remark(f"Cannot read {file}: {loaded}"))
            continue
        stem = PurePosixPath(file).stem
        for place, table in enumerate(loaded):
            name = _table_name(f"{stem}_{table.sheet}" if place else stem, tables)
            tables[name] = table
            remarks += [_about(name, remark) for remark in table.remarks]
            if not place and len(loaded) > 1:
                remarks.append(Remark(f"{name} is the sheet {table.sheet!r} of {file}", name))
    return tables, remarks


def _load_file(path: Path, suffix: str) -> list[Loaded] | str:
    from retinue.toolkit.sql.loading import load

    for _ in range(_ATTEMPTS):
        try:
            return load(path, suffix)
        except OSError as error:
            cause = error.strerror or str(error)
    return cause


@lru_cache(maxsize=64)
def _lock(source: Hashable) -> threading.Lock:
    """Tasks that start together would otherwise each load the same file."""
    return threading.Lock()


def _table_name(words: str, taken: Mapping[str, object]) -> str:
    name = base = re.sub(r"\W+", "_", words).strip("_").lower() or "data"
    number = 1
    while name in taken:
        name = f"{base}_{(number := number + 1)}"
    return name


def _about(table: str, remark: Remark) -> Remark:
    subject = f"{table}.{remark.column}" if remark.column else f"{table}:"
    return replace(remark, table=table, text=f"{subject} {remark.text}")


def _suffix(name: str, path: Path) -> str:
    return ".parquet" if _starts(path, PARQUET) else PurePosixPath(name).suffix.lower()


def _starts(path: Path, signature: bytes) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(signature)) == signature
    except OSError:
        return False
