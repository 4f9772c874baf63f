"""The progress of a test or a map: a bar on a terminal or in a notebook, else a few lines."""

import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from datetime import timedelta
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from retinue.core.progress_log import Milestones, progress_log
from retinue.tracing.notebook import shown_live


class Bar:
    def __init__(self, total: int, unit: str) -> None:
        self._total, self._unit = total, unit
        self._before = self._ended = self._failed = 0
        self._began, self._cost = time.monotonic(), ""
        self._milestones = Milestones()

    @asynccontextmanager
    async def shown(self) -> AsyncIterator[Self]:
        console = Console(file=sys.stderr, force_jupyter=False)
        live = Live(
            console=console, get_renderable=self._draw, transient=True, redirect_stdout=False
        )
        async with shown_live(lambda: self):
            with live if sys.stderr.isatty() else nullcontext():
                yield self

    def begin_at(self, ended: int) -> None:
        """What an earlier attempt has ended counts, but not towards the rate."""
        self._before, self._began = ended, time.monotonic()

    def count(self, *, failed: bool, cost: float | None = None) -> None:
        """One more has ended. `cost` is that of all so far."""
        self._ended, self._failed = self._ended + 1, self._failed + failed
        self._cost = "" if cost is None else f", ${cost:,.{2 if cost >= 1 else 4}f} so far"
        if self._milestones.reached() and not sys.stderr.isatty():
            progress_log.info("%r", self)

    def _draw(self) -> RenderableType:
        line = Table.grid("", Column(no_wrap=True), padding=(0, 1))  # the bar gives way
        line.add_row(
            ProgressBar(self._total, self._before + self._ended, width=20), Text(repr(self))
        )
        return line

    def __repr__(self) -> str:
        ended, rate = (
            self._before + self._ended,
            self._ended / (time.monotonic() - self._began + 1e-9),
        )
        said = (
            f"{ended - self._failed:,}/{self._total:,} {self._unit} done, {self._failed:,} failed"
        )
        if rate:
            left = timedelta(seconds=round((self._total - ended) / rate))
            said += f", {rate:,.{1 if rate >= 1 else 2}f}/s, {left} left"
        return said + self._cost

    def _repr_html_(self) -> str:
        ended = self._before + self._ended
        return f'<progress value="{ended}" max="{self._total}"></progress> {self!r}'
