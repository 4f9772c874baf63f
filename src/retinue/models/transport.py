"""The HTTP client under a model that Retinue builds, and its end."""

import asyncio
import ctypes
import os
import threading
import weakref
from collections.abc import AsyncGenerator
from contextlib import suppress
from urllib.request import getproxies

import httpx2
import openai

_MOST_CONNECTIONS = 1000
_CLOSING_SECONDS = 1


def http_client(concurrency: int | None, proxy: str | None) -> httpx2.AsyncClient:
    """On aiohttp, since the default pool looks at all of its connections for every call."""
    limits = httpx2.Limits(max_connections=max(_MOST_CONNECTIONS, concurrency or 0))
    proxies = (url for scheme, url in getproxies().items() if scheme in ("http", "https", "all"))
    if proxy:
        return openai.DefaultAsyncHttpxClient(limits=limits, proxy=proxy)
    if any(url.lower().startswith(("socks", "https:")) for url in proxies):  # beyond aiohttp
        return openai.DefaultAsyncHttpxClient(limits=limits)
    return openai.DefaultAioHttpClient(limits=limits)


async def close_with(owner: object, client: httpx2.AsyncClient) -> None:
    """Close the client when the running loop, the owner or the process ends, whichever is first."""
    keeper = _until_shutdown(client)
    await anext(keeper)
    weakref.finalize(owner, _close, keeper, asyncio.get_running_loop(), os.getpid())


async def _until_shutdown(client: httpx2.AsyncClient) -> AsyncGenerator[None, None]:
    """A loop has no hook for its end, but it does close the generators that it has started."""
    try:
        yield
    finally:
        await client.aclose()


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
