"""A map's input, whatever form it came in, and that input with the results beside it."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import count, islice
from os import PathLike
from pathlib import Path
from types import NoneType
from typing import Any

from retinue.core.errors import InputError, missing_extra
from retinue.core.rows import MAX_ROWS, RowTemplate
from retinue.core.run import Run
from retinue.core.text import as_json, storable
from retinue.toolkit.tables.grid import as_text
from retinue.toolkit.tables.rows import read_rows

Rows = str | PathLike[str] | Iterable[Mapping[str, Any]] | Any
"""A table's path, dicts, or a pandas data frame."""

_OWN_COLUMNS = ("result", "status", "error")


@dataclass(frozen=True)
class MapTable:
    columns: list[str]
    rows: Sequence[Sequence[Any]]
    notes: Sequence[str] = ()
    frame: Any = None
    """The data frame that it came as, whose index and types are kept."""

    @classmethod
    def of(cls, given: Any, name: str | None = None) -> "MapTable":
        """It blocks, and raises `InputError` for what is no table. `name` gives a file's suffix."""
        if isinstance(given, str | PathLike):
            read = read_rows(Path(given).expanduser(), name)
            table = cls(read.columns, read.rows, read.notes)
        elif hasattr(given, "itertuples"):
            flat = given.reset_index(_telling_levels(given))
            rows = [[*map(_plain, row)] for row in flat.astype(object).to_numpy()]
            table = cls([*map(str, flat.columns)], rows, frame=given)
        else:
            table = cls._of_dicts(given)
        if not table.rows:
            raise InputError("The table has no rows. Its first line must be its header.")
        if len(table.rows) > MAX_ROWS:
            raise InputError(f"A map can have {MAX_ROWS:,} rows. Split the table.")
        return table

    @classmethod
    def _of_dicts(cls, given: Any) -> "MapTable":
        records = [*islice(given, MAX_ROWS + 1)] if isinstance(given, Iterable) else [given]
        if not all(isinstance(record, Mapping) for record in records):
            raise InputError(
                "The rows must be a table's path, a list of dicts or a pandas data frame."
            )
        keys = [*{key: None for record in records for key in record}]
        rows = [[_plain(record.get(key)) for key in keys] for record in records]
        return cls([*map(str, keys)], rows)

    def head(self, size: int | None) -> "MapTable":
        if size is None:
            return self
        frame = None if self.frame is None else self.frame.iloc[:size]
        return MapTable(self.columns, self.rows[:size], self.notes, frame)

    def template_of(self, task: str) -> RowTemplate:
        if not (template := RowTemplate(task, self.columns)).used:
            example = next(filter(None, self.columns), "text")
            raise InputError(
                f"The task names no column, so every row would be alike. Write one in braces, as "
                f'in "Classify: {{{example}}}".'
            )
        return template

    def briefs(self, task: str) -> list[str]:
        template = self.template_of(task)
        return [storable(template.fill(row, as_text)) for row in self.rows]

    def write_cells_for(self, task: str, path: Path) -> None:
        """Only what the task needs, as JSON Lines of texts."""
        used = self.template_of(task).used
        with path.open("w", encoding="utf-8") as file:
            for row in self.rows:
                cells = {self.columns[place]: storable(as_text(row[place])) for place in used}
                file.write(f"{as_json(cells)}\n")

    def fingerprint(self, *more: str) -> str:
        digest = hashlib.sha256()
        for row in more, self.columns, *self.rows:
            digest.update(storable(as_json([*map(as_text, row)])).encode())
        return digest.hexdigest()[:32]

    def results_of(self, run: Run) -> dict[str, list[Any]]:
        """The columns to add. Where the input has a name, ours gives way."""
        by_row = {
            task.row: task for task in run.tasks if task.row and task.parent == run.tasks[0].id
        }
        tasks = [by_row.get(number) for number in range(1, len(self.rows) + 1)]
        done = [task if task and task.status == "done" else None for task in tasks]
        fields = {
            key: None for task in done if task and isinstance(task.data, dict) for key in task.data
        }
        own: list[list[Any]] = [
            [
                task and (task.result if isinstance(task.data, dict | None) else task.data)
                for task in done
            ],
            [task.status if task else "waiting" for task in tasks],
            [task and task.error for task in tasks],
        ]
        own += ([_field(task and task.data, key) for task in done] for key in fields)
        taken, columns = {name.strip().casefold() for name in self.columns}, {}
        for name, cells in zip([*_OWN_COLUMNS, *fields], own, strict=True):
            names = (f"{name}_{n}" if n > 1 else name for n in count(1))
            taken.add((free := next(n for n in names if n.casefold() not in taken)).casefold())
            columns[free] = cells
        return columns

    def with_results(self, results: Mapping[str, Sequence[Any]]) -> list[list[Any]]:
        added = zip(*results.values(), strict=True)
        return [[*row, *own] for row, own in zip(self.rows, added, strict=True)]

    def frame_with(self, results: Mapping[str, Sequence[Any]]) -> Any:
        try:
            pandas = import_module("pandas")
        except ImportError:
            raise missing_extra("A data frame", "notebook") from None

        def column(cells: Sequence[Any]) -> Any:
            """Left to itself, pandas rounds whole numbers to floats if one is missing."""
            if {*map(type, cells)} != {int, NoneType}:
                return pandas.Series(cells).array
            fits = all(abs(cell or 0) < 1 << 63 for cell in cells)
            return pandas.array(cells, "Int64" if fits else object)

        if self.frame is None:
            frame = pandas.DataFrame(dict(enumerate(map(column, zip(*self.rows, strict=True)))))
            frame.columns = self.columns
        else:
            frame = self.frame.copy()
        for name, cells in results.items():
            frame[name] = column(cells)
        return frame


def _telling_levels(frame: Any) -> list[int]:
    """The levels of its index that neither only number the rows, nor repeat a column."""
    return [
        level
        for level, name in enumerate(frame.index.names)
        if name not in frame.columns
        and (name is not None or frame.index.get_level_values(level).dtype.kind not in "iu")
    ]


def _plain(cell: Any) -> Any:
    """A value of pandas or NumPy as Python has it. Their text can be cut short, or say `nan`."""
    kind = type(cell).__name__
    if kind in ("NAType", "NaTType") or (isinstance(cell, float) and math.isnan(cell)):
        return None
    if kind == "Timedelta":
        return cell.to_pytimedelta()
    if type(cell).__module__ == "numpy":
        is_in_nanoseconds = cell.dtype.name.endswith("64[ns]")  # which would give a bare number
        value = cell.astype(cell.dtype.name.replace("ns", "us")) if is_in_nanoseconds else cell
        return _plain(value.tolist()) if kind != "longdouble" else float(cell)
    if isinstance(cell, dict):
        return {k if isinstance(k, int) else as_text(k): _plain(v) for k, v in cell.items()}
    return [*map(_plain, cell)] if isinstance(cell, list) else cell


def _field(data: Any, key: str) -> Any:
    return data.get(key) if isinstance(data, dict) else None
