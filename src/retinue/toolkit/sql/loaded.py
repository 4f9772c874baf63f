"""A file's table, once it has been read and stored for querying."""

import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass, field
from pathlib import Path

from retinue.toolkit.sql.database import Remark


class DatabaseFile:
    """A place for a database file, which is deleted when nothing refers to it any more.

    It lies under `derived`, in the folder of the contents that it is made from. Any process may
    delete `derived` at any time, which is how a deleted user's data leaves the disk.
    """

    def __init__(self, contents: Path) -> None:
        self.contents = contents
        (derived := contents.absolute() / "derived").mkdir(mode=0o700, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="tables-", dir=derived))
        weakref.finalize(self, _remove, folder, os.getpid())
        self.path = folder / "store.db"

    @property
    def is_gone(self) -> bool:
        return not self.path.exists()


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves it to its parent
        shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True, eq=False)
class Loaded:
    store: DatabaseFile
    stored_as: str
    columns: list[tuple[str, str]]
    """Each one's name and DuckDB type."""
    sheet: str = ""
    remarks: list[Remark] = field(default_factory=list)
    """They name no table yet, since the same bytes may go by several names."""
