"""A database engine in a child process, which is read within limits of time and memory."""

import os
import pickle
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from retinue.toolkit.sql.schema import SchemaTable

ROWS = 100
SECONDS = 10.0
READ_ONLY = "The database is read-only: only SELECT is allowed"
TOO_MUCH_MEMORY = "The query needs more memory than it may have. Filter it more"

_SPARE_MEGABYTES = 512  # for Python, and what the engine does not count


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

    def __init__(
        self, settings: dict[str, Any], megabytes: int, abandoned: threading.Event
    ) -> None:
        """Start the child process, in which `worker.py` opens the engine with these settings."""
        self.remarks: list[Remark] = []
        self._abandoned, self._closed = abandoned, threading.Event()
        self.allow(SECONDS)
        self._child = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each would reserve memory
        )
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            self._ask("open", self.dialect, settings, (megabytes + _SPARE_MEGABYTES) << 20)
            self._prepare()
        except QueryError:
            self.close()
            raise

    def allow(self, seconds: float) -> None:
        """Stop the engine this long from now."""
        self._deadline = time.monotonic() + seconds

    def expired(self) -> bool:
        return self._abandoned.is_set() or time.monotonic() > self._deadline

    def execute(self, query: str, *values: object) -> Rows:
        """Start a query. The rows of the one before can no longer be read."""
        return Rows(self._ask("execute", query, values), self._rows())

    @abstractmethod
    def tables(self) -> list[SchemaTable]: ...

    def close(self) -> None:
        self._closed.set()
        self._child.kill()
        with suppress(OSError), self._child:  # closes its pipes, and waits for it
            pass

    def _prepare(self) -> None:  # noqa: B027
        """Run whatever must come before the first query."""

    def _reword(self, error: str) -> str:
        return TOO_MUCH_MEMORY if error == "Out of Memory" else error

    def _rows(self) -> Iterator[Any]:
        most = ROWS + 1  # the rows to show come by themselves, in case the rest take too long
        while batch := self._ask("fetch", most):
            yield from batch
            most = sys.maxsize

    def _ask(self, *request: object) -> list[Any]:
        assert self._child.stdin and self._child.stdout
        with suppress(OSError):  # it has ended, as reading its reply will show
            pickle.dump(request, self._child.stdin)
            self._child.stdin.flush()
        try:
            reply: list[Any] | str = pickle.load(self._child.stdout)
        except (EOFError, pickle.UnpicklingError):
            ended = f"{self.dialect} stopped, perhaps for lack of memory"
            raise QueryError("interrupted" if self.expired() else ended) from None
        if isinstance(reply, str):
            raise QueryError(self._reword(reply))
        return reply

    def _watch(self) -> None:
        while not self._closed.wait(0.02):
            if self.expired():
                self._child.kill()
