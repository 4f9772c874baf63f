"""One connection to a run's SQLite files, on which nothing but reading is possible."""

import re
import threading
from collections.abc import Mapping
from pathlib import Path

from retinue.toolkit.sql.database import Database, Remark
from retinue.toolkit.sql.schema import SchemaTable
from retinue.toolkit.sql.sqlite_schema import read_tables

MEGABYTES = 256  # less than DuckDB has, since SQLite sorts on disk
_MOST_ATTACHED = 10  # SQLite's own limit


class Sqlite(Database):
    """A single file is `main`. Several are each a schema, named after the file."""

    dialect = "SQLite"

    def __init__(
        self, files: Mapping[str, Path], copies: Path | None, abandoned: threading.Event
    ) -> None:
        """`copies` holds the tables of other kinds of file. It becomes the schema `files`."""
        alone = next(iter(files.values())) if len(files) == 1 else None
        several = [] if alone else list(files.items())
        last = [("files", copies)] if copies else []
        room = _MOST_ATTACHED - len(last)
        attached = _as_schemas([*several[:room], *last])
        self._schemas = ["main", *attached] if alone else list(attached)
        main = _read_only(alone) if alone else ":memory:"
        settings = {"main": main, "attached": attached, "heap_bytes": MEGABYTES << 20}
        super().__init__(settings, MEGABYTES, abandoned)
        if left_out := ", ".join(name for name, _ in several[room:]):
            self.remarks.append(Remark(f"Too many databases; not opened: {left_out}"))

    def tables(self) -> list[SchemaTable]:
        return read_tables(self, self._schemas)


def _as_schemas(files: list[tuple[str, Path]]) -> dict[str, str]:
    """Map a schema's name to the address of each file."""
    schemas: dict[str, str] = {}
    for name, path in files:
        schema = re.sub(r"\W", "_", Path(name).stem).lower()
        while schema in ("main", "temp", *schemas):
            schema += "_"
        schemas[schema] = _read_only(path)
    return schemas


def _read_only(path: Path) -> str:
    return f"{path.resolve().as_uri()}?mode=ro"
