"""Showing a run's progress in the notebook cell that started it."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

_EVERY_SECONDS = 0.3


@asynccontextmanager
async def shown_live(view: Callable[[], object]) -> AsyncIterator[None]:
    """Outside a notebook, and for a quick run, it shows nothing."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if not hasattr(shell, "kernel"):
        yield
        return
    display, handles = sys.modules["IPython.display"].display, list[Any]()

    async def redraw() -> None:
        await asyncio.sleep(_EVERY_SECONDS)
        handles.append(display(view(), display_id=True))
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            handles[0].update(view())

    drawing = asyncio.create_task(redraw())
    try:
        yield
    finally:
        drawing.cancel()
        for handle in handles:  # the run that the cell returns takes its place
            handle.update({"text/plain": ""}, raw=True)
