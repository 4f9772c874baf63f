"""What `map` returns: an ordinary run that also knows its table."""

import logging
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import PrivateAttr

from retinue.core.errors import InputError
from retinue.core.run import Run
from retinue.core.text import count
from retinue.mapping.table import MapTable, Rows
from retinue.toolkit.tables.writing import check_writable, write_rows

logger = logging.getLogger("retinue")


class MapRun(Run):
    estimate: str | None = None
    """After `first`, what all the rows would take."""
    _job: "LocalMap" = PrivateAttr()

    def to_frame(self) -> Any:
        """A pandas data frame of every input row, with `result`, `status` and `error`."""
        return self._job.table.frame_with(self._job.table.results_of(self))

    def save(self, path: str | PathLike[str]) -> None:
        """Write that table to `path`, as CSV, TSV, JSON Lines, Parquet or Excel by its suffix."""
        table, target = self._job.table, self._job.checked_output(path)
        results = table.results_of(self)
        columns = [*table.columns, *results]
        write_rows(target, columns, table.with_results(results), len(table.columns))


class LocalMap:
    """The caller's side of a map, wherever it runs. Making one checks it all, and blocks."""

    def __init__(
        self, rows: Rows, task: str, first: int | None, out: str | PathLike[str] | None
    ) -> None:
        if first is not None and not (isinstance(first, int) and first >= 1):
            raise InputError(f"first is how many rows to try, so it cannot be {first!r}.")
        # Both are absolute, since the working folder may change before the output is written.
        self._source = (
            Path(rows).expanduser().absolute() if isinstance(rows, str | PathLike) else None
        )
        self._out = None if out is None else self.checked_output(out).absolute()
        whole = MapTable.of(rows)
        self.table, self._all_rows = whole.head(first), len(whole.rows)
        for note in whole.notes:  # first, since one may say why a column is missing
            logger.warning("%s", note)
        self.table.template_of(task)

    def checked_output(self, path: str | PathLike[str]) -> Path:
        target = Path(path).expanduser()
        check_writable(target)
        if (
            self._source
            and self._source.exists()
            and target.exists()
            and target.samefile(self._source)
        ):
            raise InputError(
                f"{target} is the table that is read. Write the results to another file."
            )
        return target

    def finished(self, run: Run) -> MapRun:
        """The run with its table, which is also written out if that was asked for. It blocks."""
        whole = MapRun.model_construct(**dict(run), estimate=self._estimate(run))
        whole._job = self
        if self._out:
            whole.save(self._out)
        return whole

    def _estimate(self, run: Run) -> str | None:
        done = sum(
            bool(task.row) and task.status == "done"
            for task in run.tasks
            if task.parent == run.tasks[0].id
        )
        if len(self.table.rows) == self._all_rows or not done:
            return None
        usage, times = run.usage, self._all_rows / done
        tokens = round((usage.input_tokens + usage.output_tokens) * times)
        price = "a price that is not known" if usage.cost is None else f"${usage.cost * times:,.2f}"
        calls = count(round(usage.model_calls * times), "model call")
        whole = f"All {self._all_rows:,} rows"
        return f"{whole} would take about {calls} and {tokens:,} tokens, at {price}."
