"""A test's progress bar: on a terminal or in a notebook, and nowhere else."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from retinue.cases.results import Attempt
from retinue.tracing.notebook import shown_live


class Bar:
    def __init__(self, total: int) -> None:
        self._total, self._done, self._failed = total, 0, 0
        columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
        self._drawn = Progress(
            *columns,
            TimeElapsedColumn(),
            console=Console(file=sys.stderr, force_jupyter=False),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._drawn.add_task("", total=total)

    @asynccontextmanager
    async def shown(self) -> AsyncIterator[Self]:
        is_on_a_terminal = sys.stderr.isatty()
        async with shown_live(lambda: self):
            if is_on_a_terminal:
                self._drawn.start()
            try:
                yield self
            finally:
                if is_on_a_terminal:
                    self._drawn.stop()

    def count(self, attempt: Attempt) -> None:
        self._done, self._failed = self._done + 1, self._failed + bool(attempt.why)
        self._drawn.update(self._task, advance=1, description=f"{self._failed} failed")

    def __repr__(self) -> str:
        return f"{self._done}/{self._total}, {self._failed} failed"

    def _repr_html_(self) -> str:
        return f'<progress value="{self._done}" max="{self._total}"></progress> {self!r}'
