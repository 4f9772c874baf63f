"""Making a model call end when it is cancelled, whatever the model's class does about it.

On Python 3.11, `asyncio.wait_for` drops a cancellation if what it waits for has just finished. So
the call is cancelled until it ends. A fast stream drops them all, so whatever reads one also calls
`stop_if_cancelled` between its pieces.
"""

import asyncio
from collections.abc import Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_AGAIN_SECONDS = 0.25  # enough for a call that took the cancellation to close its connection
_LONGEST_WAIT_SECONDS = 5

_cancelled: ContextVar[asyncio.Event | None] = ContextVar("retinue_call_cancelled", default=None)


async def cancellable(work: Coroutine[Any, Any, T]) -> T:
    """Await the work in a task of its own, so that it cannot keep a cancellation from us."""
    outer = _cancelled.set(cancelled := asyncio.Event())
    call = asyncio.create_task(work)
    _cancelled.reset(outer)
    try:
        await asyncio.wait([call])
    except asyncio.CancelledError:
        cancelled.set()
        _insist(call)
        await asyncio.wait([call], timeout=_LONGEST_WAIT_SECONDS)
        raise
    return call.result()


def in_a_call() -> bool:
    return _cancelled.get() is not None


def stop_if_cancelled() -> None:
    if (cancelled := _cancelled.get()) and cancelled.is_set():
        raise asyncio.CancelledError


def _insist(call: asyncio.Task[Any]) -> None:
    if call.cancel():
        call.get_loop().call_later(_AGAIN_SECONDS, _insist, call)
    elif not call.cancelled():
        call.exception()  # nobody wants it now, and asyncio would log that it was never read
