"""Running a list of middleware, sync or async, around a handler of the engine's."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt

from retinue.core.threads import in_thread
from retinue.engine.actions.action import CallWaits
from retinue.engine.steps.middleware import ENGINE_ERRORS
from retinue.engine.steps.middleware.kept import KeptOutcomes, OwnCalls, with_kept_decisions
from retinue.engine.steps.user_code import UserCode
from retinue.engine.wiring.hooks import overrides

Handler = Callable[[Any], Awaitable[Any]]


class _Leaving(BaseException):
    """Carries the engine out through the middleware, past any `except Exception` in it."""


class Chain:
    def __init__(self, code: UserCode, hook: str, middleware: Sequence[Any]) -> None:
        self._code, self._hook, self._middleware = code, hook, middleware
        self.kept = KeptOutcomes(code)
        self._own_calls = OwnCalls(code, self.kept)
        self._engines_config = var_child_runnable_config.get()
        self._left_by: Exception | None = None

    async def run(
        self, request: Callable[[], Any], handler: Handler, tidy: Callable[[Any], Any]
    ) -> Any:
        """`tidy` gives what one middleware returns the form that the next one expects."""
        inner: Handler = partial(self._innermost, handler)
        for each in reversed(self._middleware):
            inner = partial(self._layer, with_kept_decisions(each, self.kept), inner, tidy)
        try:
            async with self._own_calls, self._code.running("middleware", *self._own_calls.handlers):
                return await inner(request())
        except GraphInterrupt as raised:
            async with self._code.step.journal.exclusive():
                self._code.ask(raised.args[0][0].value, "middleware")
            raise CallWaits from None
        finally:  # whatever the middleware has made of these
            if self._left_by:
                raise self._left_by from None
            self._own_calls.raise_refusal()

    async def _innermost(self, handler: Handler, request: Any) -> Any:
        users_config = var_child_runnable_config.set(self._engines_config)
        try:
            if not self._left_by:
                self._own_calls.raise_refusal()
                self.kept.release()
                return await handler(request)
        except ENGINE_ERRORS as error:
            self._left_by = error
        finally:
            var_child_runnable_config.reset(users_config)
        raise _Leaving

    async def _layer(
        self, each: Any, inner: Handler, tidy: Callable[[Any], Any], request: Any
    ) -> Any:
        if overrides(each, f"a{self._hook}"):
            return tidy(await getattr(each, f"a{self._hook}")(request, inner))
        loop, calls, is_over = asyncio.get_running_loop(), list[Future[Any]](), False

        async def unless_over(request: Any) -> Any:
            if is_over:
                raise _Leaving
            return await inner(request)

        def blocking(request: Any) -> Any:
            calls.append(call := asyncio.run_coroutine_threadsafe(unless_over(request), loop))
            return call.result()

        try:
            return tidy(await in_thread(getattr(each, self._hook), request, blocking))
        finally:  # a thread cannot be stopped, but it can be kept from calling again
            is_over = True
            for call in calls:
                call.cancel()
