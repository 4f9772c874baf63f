"""Closing the connections of a model that Retinue has built."""

import asyncio
import ctypes
import os
import threading
import weakref
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

from retinue.models.hooks import transports_of

_CLOSING_SECONDS = 1


async def close_with(owner: object, client: Any) -> None:
    """Close the client's connections when the running loop, the owner or the process ends.

    Otherwise an SDK would close them when they are collected, on whichever loop then runs.
    """
    keeper = _until_shutdown(client)
    await anext(keeper)
    weakref.finalize(owner, _close, keeper, asyncio.get_running_loop(), os.getpid())


async def _until_shutdown(client: Any) -> AsyncGenerator[None, None]:
    """A loop has no hook for its end, but it does close the generators that it has started."""
    try:
        yield
    finally:
        for transport in transports_of(client):  # not the client, which some SDKs share
            await transport.aclose()


def _close(keeper: AsyncGenerator[None, None], loop: asyncio.AbstractEventLoop, pid: int) -> None:
    if os.getpid() != pid:
        # A forked child shares its parent's sockets and selector. Closing the client, as collecting
        # it also does, would make the parent deaf on them. So it is never collected.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(keeper))
    elif loop.is_running():
        closed = asyncio.run_coroutine_threadsafe(keeper.aclose(), loop)
        if not threading.main_thread().is_alive():  # the process is about to stop that loop
            with suppress(TimeoutError):
                closed.result(_CLOSING_SECONDS)
    else:
        # Nothing will run the loop for us, but the sockets are closed before the first wait.
        with suppress(StopIteration, RuntimeError):
            keeper.aclose().send(None)
