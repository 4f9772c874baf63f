"""One task for many rows: its template, and what a run keeps of the rows."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field

from retinue.core.errors import InputError, choices
from retinue.core.guards import GuardStop
from retinue.core.limits import MAX_REQUEST_CHARS

MAX_ROWS = 250_000

_BRACES = re.compile(r"\{(\{[^{}]*\})\}|\{([^{}\n]*)\}")
_LIKE_A_NAME = re.compile(r"[^\"':,|]*\w[^\"':,|]*")
_FORMATTED = re.compile(r"(.+):[<>^+,_.\d]+[a-z%]?")  # as in an f-string: {price:.2f}


class MapJob(BaseModel, frozen=True):
    """What makes a run a map."""

    agent: str
    rows: int
    digest: str
    """The digest of the map's `RowBriefs`, which are stored with the files' contents."""
    fingerprint: str
    """Tells this table, task and agent from any others."""
    concurrency: int | None = None


class RowBriefs(BaseModel):
    """The task of each row. No other part of a table is stored."""

    version: Literal[1] = 1
    briefs: list[str]
    stops: dict[int, GuardStop] = {}
    """The reason why a row is not to be worked on, by the row's place."""
    notes: list[str] = Field([], exclude=True)
    """What the reader left out of the table, or had doubts about."""

    @classmethod
    def of(cls, texts: Sequence[str], notes: Sequence[str] = ()) -> "RowBriefs":
        rows = cls(briefs=[*texts], notes=[*notes])
        for place, text in enumerate(texts):
            if not text.strip() or len(text) > MAX_REQUEST_CHARS:
                size = f"over {MAX_REQUEST_CHARS:,} characters long" if text.strip() else "empty"
                rows.stop(place, GuardStop(reason=f"its task is {size}"))
        return rows

    def stop(self, place: int, why: GuardStop) -> None:
        self.briefs[place], self.stops[place] = "(This row has no task.)", why


class RowTemplate:
    """A task in which `{column}` stands for a row's cell. `{{column}}` is plain text."""

    def __init__(self, task: str, columns: Sequence[str]) -> None:
        """Raises `InputError` for a column that the table lacks, or has twice."""
        names, end = [*map(_as_typed, columns)], 0
        self._parts: list[str | int] = []
        for found in _BRACES.finditer(task):
            name, before, end = _as_typed(found[2] or ""), task[end : found.start()], found.end()
            if name and names.count(name) > 1:
                raise InputError(f"The table has several columns named {name!r}. Rename one.")
            is_formatted = (spec := _FORMATTED.fullmatch(name)) and spec[1] in names
            if name not in names and (is_formatted or _LIKE_A_NAME.fullmatch(name)):
                raise InputError(
                    f"The task names {{{name}}}, and the table has no such column. "
                    f"{choices(name, filter(None, names))} For plain braces, double them."
                )
            is_a_column = name and name in names
            self._parts += [before, names.index(name) if is_a_column else found[1] or found[0]]
        self._parts.append(task[end:])
        self.used = sorted({part for part in self._parts if isinstance(part, int)})
        """The places of the columns that the task names."""

    def fill(self, row: Sequence[Any], as_text: Callable[[Any], str]) -> str:
        return "".join(p if isinstance(p, str) else as_text(row[p]) for p in self._parts)


def _as_typed(name: str) -> str:
    """Normalise a header's line breaks, odd spaces and loose accents, which nobody would type."""
    return " ".join(unicodedata.normalize("NFC", name).split())
