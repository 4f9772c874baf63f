"""HTTP calls that ride out a full or restarting server, and fail with Retinue's errors."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, cast

import httpx2
from pydantic_core import PydanticSerializationError, to_json

from retinue.core.errors import ConfigError, Conflict, InputError, RetinueError
from retinue.core.events import AnyEvent, Event, parse_event
from retinue.core.retry_after import asked_delay
from retinue.core.text import one_line
from retinue.core.threads import in_thread

LONG_POLL_SECONDS = 30

_TIMEOUT = httpx2.Timeout(LONG_POLL_SECONDS + 30, connect=10)
_PASSING = (429, 502, 503, 504)
_tls = cache(httpx2.create_ssl_context)


class _Passing(Exception):
    """A failure that a later try may not meet."""

    def __init__(self, cause: str, seconds: float = 0) -> None:
        super().__init__(cause)
        self.seconds = seconds


class _Patience:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._pause = seconds, 0.05
        self._deadline: float | None = None

    async def pause(self, place: str, error: httpx2.TransportError | _Passing) -> None:
        """Wait for the next try, or raise if there is to be none."""
        self._deadline = self._deadline or time.monotonic() + self._seconds
        asked = error.seconds if isinstance(error, _Passing) else 0
        if (left := self._deadline - time.monotonic()) <= 0 or asked > self._seconds:
            if isinstance(error, _Passing):
                raise RetinueError(f"The server at {place} takes no call now. {error}") from None
            raise RetinueError(
                f"Cannot reach {place}: {str(error) or type(error).__name__}. "
                "Is `retinue serve` running there?"
            ) from None
        self._pause = min(self._pause * 2, 2)
        await asyncio.sleep(min(left, asked + self._pause * random.uniform(0.5, 1)))


class Wire:
    """Each call has a connection of its own, so that any loop or thread can make one."""

    def __init__(self, url: str, token: str | None, patience: float) -> None:
        try:
            self._url = httpx2.URL(url)
        except (httpx2.InvalidURL, TypeError):
            self._url = httpx2.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise ConfigError("A server's address is a URL, such as http://127.0.0.1:8000.")
        if token and not (token.isascii() and token.strip().isprintable()):
            raise ConfigError("A token has only printable ASCII characters.")
        self.place = str(self._url.copy_with(userinfo=b""))
        self._headers = {"authorization": f"Bearer {token.strip()}"} if token else {}
        self._patience = patience

    async def call(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        body: Mapping[str, Any] | Path | None = None,
    ) -> httpx2.Response:
        """A path as the body sends that file."""
        query = {name: value for name, value in (params or {}).items() if value is not None}
        patience, headers = _Patience(self._patience), {**(headers or {})}
        if isinstance(body, Path):
            headers["content-length"] = str((await in_thread(body.stat)).st_size)
        elif body is not None:
            headers["content-type"] = "application/json"
        while True:
            try:
                async with self._connection() as http:
                    content = _pieces(body) if isinstance(body, Path) else _json(body)
                    reply = await http.request(
                        method, path, params=query, headers=headers, content=content
                    )
                    return await self._accepted(reply)
            except (httpx2.TransportError, _Passing) as error:
                await patience.pause(self.place, error)

    async def events(self, path: str, after: int) -> AsyncGenerator[AnyEvent, None]:
        """A stream also ends when its server stops, so only a 204 says that there is no more."""
        patience = _Patience(self._patience)
        while True:
            try:
                async with (
                    self._connection() as http,
                    http.stream("GET", path, headers={"last-event-id": str(after)}) as reply,
                ):
                    if (await self._accepted(reply)).status_code == 204:
                        return
                    patience, before = _Patience(self._patience), after
                    # It gives only whole events, so one that was cut short is read again.
                    async for sent in httpx2.EventSource(reply, max_event_size=None):
                        if sent.data:
                            yield (event := _event(sent.data))
                            after = event.seq or after
                if after == before:
                    await asyncio.sleep(0.2)
            except httpx2.SSEError as error:
                raise RetinueError(f"{self.place} sent no stream of events. {error}") from None
            except (httpx2.TransportError, _Passing) as error:
                await patience.pause(self.place, error)

    def _connection(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            base_url=self._url, headers=self._headers, timeout=_TIMEOUT, verify=_tls()
        )

    async def _accepted(self, reply: httpx2.Response) -> httpx2.Response:
        if reply.is_success:
            return reply
        await reply.aread()
        try:
            detail = str(reply.json()["detail"])
        except (ValueError, KeyError, TypeError):
            detail = f"{self.place} answered {reply.status_code}: {one_line(reply.text, 200)}"
        if reply.status_code in _PASSING:
            raise _Passing(detail, asked_delay(reply.headers))
        if reply.status_code == 401:
            raise ConfigError(
                f"{self.place} needs a valid token. Pass token=, or set RETINUE_TOKEN."
            )
        if reply.status_code == 403:
            raise ConfigError(detail)
        if reply.status_code == 409:
            raise Conflict(detail)
        raise InputError(detail) if reply.is_client_error else RetinueError(detail)


def _json(body: Mapping[str, Any] | None) -> bytes | None:
    try:
        return None if body is None else to_json(body, fallback=_plain)
    except PydanticSerializationError as error:
        raise InputError(f"That cannot be sent as JSON: {error}") from None


def _plain(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _event(data: str) -> AnyEvent:
    try:
        event = parse_event(data)
    except ValueError:  # a kind that only a newer server knows
        event = Event.model_validate_json(data)
    return cast(AnyEvent, event)


async def _pieces(path: Path) -> AsyncIterator[bytes]:
    with await in_thread(lambda: path.open("rb")) as file:
        while piece := await in_thread(file.read, 1024**2):
            yield piece
