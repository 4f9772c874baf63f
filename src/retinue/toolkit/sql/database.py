"""What the tool needs of an engine: reading within a time limit, and the tables there are."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from retinue.toolkit.sql.schema import Table

SECONDS = 10.0
READ_ONLY = "The database is read-only: only SELECT is allowed"


class QueryError(Exception):
    """An engine refused or failed a query. Where SQLite has words for it, it is in those."""


@dataclass(frozen=True)
class Rows:
    names: list[str]
    rest: Iterator[Sequence[Any]]
    """Read as they are asked for, so this too may raise `QueryError`."""

    def __iter__(self) -> Iterator[Sequence[Any]]:
        return self.rest


@dataclass(frozen=True)
class Remark:
    """Something to know about how a file was read."""

    text: str
    table: str = ""
    column: str = ""
    warns: bool = False
    """Whether it must also go with every result that it bears on."""


class Database(ABC):
    dialect: str

    def __init__(self, abandoned: threading.Event) -> None:
        self.remarks: list[Remark] = []
        self._abandoned = abandoned
        self.allow(SECONDS)

    def allow(self, seconds: float) -> None:
        """Interrupt whatever is still running this long from now."""
        self._deadline = time.monotonic() + seconds

    def expired(self) -> bool:
        return self._abandoned.is_set() or time.monotonic() > self._deadline

    @abstractmethod
    def execute(self, query: str) -> Rows: ...

    @abstractmethod
    def tables(self) -> list[Table]: ...

    @abstractmethod
    def close(self) -> None: ...
