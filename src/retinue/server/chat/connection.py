"""Responses whose work lasts only while the caller is connected."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from typing import Any, TypeVar

from starlette.responses import Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from retinue.server.frames import KEEP_ALIVE_SECONDS, in_pieces, on_one_line

T = TypeVar("T")


class WhileConnected(Response):
    """Makes its response inside `work`, which is cancelled if the caller leaves."""

    def __init__(self, work: AbstractAsyncContextManager[Response]) -> None:
        super().__init__()
        self._work = work

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def respond() -> None:
            async with self._work as response:
                await response(scope, _nothing_more, send)

        async def departure() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        await unless(departure(), respond())


async def unless(interruption: Awaitable[object], work: Coroutine[Any, Any, T]) -> T | None:
    """The result of the work. If the interruption comes first, the work is cancelled."""
    working, watching = asyncio.create_task(work), asyncio.ensure_future(interruption)
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        watching.cancel()
        working.cancel()
    await asyncio.wait([working])
    return None if working.cancelled() else working.result()


@asynccontextmanager
async def event_stream(
    events: AsyncGenerator[str | None, None], headers: Mapping[str, str] | None = None
) -> AsyncIterator[Response]:
    """Sends each text as the data of a server-sent event. None is a chance to keep it alive."""

    async def encoded() -> AsyncIterator[bytes]:
        last_sent = time.monotonic()
        async for data in events:
            if data is not None or time.monotonic() - last_sent >= KEEP_ALIVE_SECONDS:
                frame = ": still at work" if data is None else f"data: {on_one_line(data)}"
                for piece in in_pieces(f"{frame}\n\n".encode()):
                    yield piece
                last_sent = time.monotonic()

    headers = {"cache-control": "no-cache", "x-accel-buffering": "no", **(headers or {})}
    async with aclosing(events):
        yield StreamingResponse(encoded(), headers=headers, media_type="text/event-stream")


async def _nothing_more() -> Message:
    never: asyncio.Future[Message] = asyncio.Future()
    return await never
