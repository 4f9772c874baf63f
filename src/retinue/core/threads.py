"""Crossing between blocking code and the event loop in both directions, and its timeouts."""

import asyncio
import contextlib
import contextvars
import inspect
import os
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

# How long Ctrl-C waits for the cancelled work to record how it ended.
_GRACE_SECONDS = 5
_NEVER_BLOCKED = -1  # the depth of the loop that runs no user code


class _ThreadPerCall(ThreadPoolExecutor):
    """Gives each call a thread, so that none waits for another and a hung one delays no exit."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        outcome: Future[T] = Future()

        def work() -> None:
            if not outcome.set_running_or_notify_cancel():
                return
            try:
                outcome.set_result(function(*args, **kwargs))
            except (StopIteration, SystemExit) as error:  # neither can cross into a coroutine
                outcome.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return outcome


_threads = _ThreadPerCall()


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Run blocking code on a thread of its own."""
    context = contextvars.copy_context()
    return await asyncio.wrap_future(_threads.submit(context.run, function, *args, **kwargs))


async def call_either(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, which may be async or may block."""
    is_async = inspect.iscoroutinefunction(function)
    result = function(*args, **kwargs) if is_async else await in_thread(function, *args, **kwargs)
    return await result if inspect.isawaitable(result) else result


@cache
def _background_loop(process: int, depth: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_threads)  # for tools that call asyncio.to_thread

    def serve() -> None:
        _this_thread.depth = depth + 1
        while True:  # a tool's sys.exit() ends its own task, and must end no other
            with contextlib.suppress(SystemExit):
                loop.run_forever()

    threading.Thread(target=serve, name="retinue", daemon=True).start()
    return loop


_this_thread = threading.local()
_starting = threading.Lock()


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Block until the coroutine ends. It runs on a shared loop, so a running one is no obstacle."""
    with _starting:
        # A caller on one of these loops would wait for itself, so it gets the next one.
        loop = _background_loop(os.getpid(), getattr(_this_thread, "depth", 0))
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), loop)
    try:
        while not future.done():  # on Windows, Ctrl-C does not break into a wait that has no end
            with contextlib.suppress(TimeoutError):
                future.exception(timeout=0.25)
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(_GRACE_SECONDS)
        raise


async def on_shared_loop(work: Coroutine[Any, Any, T]) -> T:
    """Await work on a loop that outlives the caller's own, as a connection needs."""
    with _starting:
        loop = _background_loop(os.getpid(), _NEVER_BLOCKED)
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


def iterate(source: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Read an async generator from blocking code, an item at a time."""

    async def step() -> T:
        return await anext(source)

    async def close() -> None:
        await source.aclose()

    try:
        with contextlib.suppress(StopAsyncIteration):
            while True:
                yield wait_for(step())
    finally:
        if not sys.is_finalizing():  # by then the loop's thread no longer runs
            wait_for(close())


def set_timeout(timer: asyncio.Timeout, when: float | None) -> None:
    """Make the timer expire at that time of the loop's clock.

    A cancelled timer stays in the loop for a long while, and with it the context that it was set
    in. A step's context holds all of its run, so the timer is set in an empty one.
    """
    contextvars.Context().run(timer.reschedule, when)
