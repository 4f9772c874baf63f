"""A file's table, once it has been read and stored for querying."""

import shutil
import tempfile
import weakref
from dataclasses import dataclass, field
from pathlib import Path

from retinue.toolkit.sql.database import Remark


class Store:
    """A place for a database file, which is deleted when nothing refers to it any more."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="retinue-tables-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder) / "store.db"


@dataclass(frozen=True, eq=False)
class Loaded:
    store: Store
    stored_as: str
    columns: list[tuple[str, str]]
    """Each one's name and DuckDB type."""
    sheet: str = ""
    remarks: list[Remark] = field(default_factory=list)
    """They name no table yet, since the same bytes may go by several names."""
