"""Calls to a remote agent: to its own origin only, bounded in size, and tried again if safe."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import cache
from typing import Any, Self, TypeVar, cast

import httpx  # the A2A SDK takes no other client
from a2a.client import (
    A2ACardResolver,
    A2AClientError,
    AgentCardResolutionError,
    Client,
    ClientConfig,
    ClientFactory,
)
from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import (
    AGENT_CARD_WELL_KNOWN_PATH,
    INTERRUPTED_TASK_STATES,
    TERMINAL_TASK_STATES,
    TransportProtocol,
)
from a2a.utils.errors import InternalError, InvalidParamsError, TaskNotFoundError

from retinue.core.errors import ConfigError
from retinue.core.retry_after import asked_delay
from retinue.core.services import RemoteAgent, expand, web_address

T = TypeVar("T")

MAX_REPLY_BYTES = 32 * 1024**2
RETRY_PAUSES = (0.5, 1, 2, 4, 8)
LONGEST_ASKED_SECONDS = 300
WATCH_SECONDS = 15
"""A stream can go silent, so the task is also read this often."""
AT_REST = TERMINAL_TASK_STATES | INTERRUPTED_TASK_STATES

_BINDINGS: list[str] = [TransportProtocol.JSONRPC, TransportProtocol.HTTP_JSON]
_HEADER_VALUE = re.compile(r"[ -~]*")
# Some agents ignore the wish for a prompt reply, so the task's own timeout bounds the reading.
_TIMEOUT = httpx.Timeout(10, read=None)
_QUICK_SECONDS = 30
_tls = cache(httpx.create_ssl_context)


class RemoteError(Exception):
    """The message completes "the remote agent ..."."""


class Unreachable(RemoteError):
    def __init__(self, cause: str, *, may_have_arrived: bool, delay: float = 0) -> None:
        super().__init__(f"cannot be reached: {cause}")
        self.may_have_arrived = may_have_arrived
        self.delay = delay
        """How many seconds the remote agent asked us to wait."""


class UnknownTask(RemoteError):
    """The remote agent does not know the task."""


class NotTaken(RemoteError):
    """The remote agent found fault with a message, and its task is as it was."""


class RemoteClient:
    def __init__(self, remote: RemoteAgent, *, patient: bool) -> None:
        try:
            self._url = httpx.URL(web_address(expand(remote.url)))
            headers = {name: expand(value).strip() for name, value in remote.headers.items()}
        except (ConfigError, ValueError, httpx.InvalidURL) as error:
            raise RemoteError(f"is not set up: {error}") from None
        for name, value in headers.items():
            if not _HEADER_VALUE.fullmatch(name + value):
                raise RemoteError(f"is not set up: the header {name!a} must be one line of ASCII")
        self._pauses = RETRY_PAUSES if patient else ()
        self._client: Client | None = None
        self._streaming_client: Client | None = None
        self._http = httpx.AsyncClient(
            headers={**headers, "accept-encoding": "identity"},
            timeout=_TIMEOUT,
            verify=_tls(),
            follow_redirects=True,
            max_redirects=5,
            event_hooks={"request": [self._check_origin], "response": [_check_reply]},
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def connect(self) -> Client:
        if self._client is None:
            card = await self._call(self._read_card)
            config = ClientConfig(
                streaming=False,
                polling=True,
                httpx_client=self._http,
                supported_protocol_bindings=_BINDINGS,
            )
            try:
                self._client = ClientFactory(config).create(card)
            except ValueError:
                raise RemoteError("offers neither JSON-RPC nor HTTP+JSON in its card") from None
            if card.capabilities.streaming:
                streaming = replace(config, streaming=True)
                self._streaming_client = ClientFactory(streaming).create(card)
        return self._client

    async def send(self, message: a2a.Message) -> a2a.Task | a2a.Message:
        client, request = await self.connect(), a2a.SendMessageRequest(message=message)

        async def send() -> a2a.Task | a2a.Message:
            (reply,) = [reply async for reply in client.send_message(request)]
            return reply.task if reply.HasField("task") else reply.message

        return await self._call(send, repeatable=False)

    async def get(self, id: str) -> a2a.Task:
        client = await self.connect()
        return await self._call(
            lambda: client.get_task(a2a.GetTaskRequest(id=id, history_length=1))
        )

    async def watch(self, id: str, on_status: Callable[[a2a.TaskStatus], None]) -> None:
        """Follow the task's stream, if it has one, until it is time to get the task again."""
        if not self._streaming_client:
            return
        stream = self._streaming_client.subscribe(a2a.SubscribeToTaskRequest(id=id))
        updates = cast(AsyncGenerator[a2a.StreamResponse], stream)
        try:
            async with asyncio.timeout(WATCH_SECONDS), aclosing(updates):
                async for update in updates:
                    is_news = update.HasField("status_update")
                    status = update.status_update.status if is_news else update.task.status
                    if status.state in AT_REST:
                        return
                    if is_news:
                        on_status(status)
        except TimeoutError:
            return
        except Exception as error:  # polling needs no stream, and finds any fault that lasts
            if isinstance(problem := _explained(error), Unreachable):
                await asyncio.sleep(min(problem.delay, LONGEST_ASKED_SECONDS))
            else:
                self._streaming_client = None

    async def cancel(self, id: str) -> None:
        client = await self.connect()
        await self._call(lambda: client.cancel_task(a2a.CancelTaskRequest(id=id)))

    async def _read_card(self) -> a2a.AgentCard:
        path = self._url.path.rstrip("/")
        path += "" if path.endswith(".json") else AGENT_CARD_WELL_KNOWN_PATH
        address = str(self._url.copy_with(path=path))
        return await A2ACardResolver(self._http, address, agent_card_path="").get_agent_card()

    async def _call(self, call: Callable[[], Awaitable[T]], *, repeatable: bool = True) -> T:
        """Make a call, and retry if that is safe. Some agents would take a message twice."""
        pauses = iter(self._pauses)
        while True:
            try:
                async with asyncio.timeout(_QUICK_SECONDS if repeatable else None):
                    return await call()
            except Exception as error:  # whatever a stranger's reply makes the SDK raise
                problem = _explained(error)
            if not isinstance(problem, Unreachable) or problem.delay > LONGEST_ASKED_SECONDS:
                raise problem
            is_safe = repeatable or not problem.may_have_arrived
            if not is_safe or (pause := next(pauses, None)) is None:
                raise problem
            await asyncio.sleep(max(pause, problem.delay))

    async def _check_origin(self, request: httpx.Request) -> None:
        """Refuse another origin, to which a card or a redirect could take the headers."""
        if _origin(request.url) != _origin(self._url):
            raise RemoteError(
                f"points from {_origin(self._url)} to another origin, {_origin(request.url)}. "
                "If you trust that one, give it as the agent's a2a address"
            )


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


async def _check_reply(response: httpx.Response) -> None:
    status = response.status_code
    if status in (401, 403):
        raise RemoteError(f"refuses the call with HTTP {status}. Check the agent's a2a headers")
    if status in (408, 429, 502, 503, 504):
        delay = asked_delay(response.headers)
        cause = f"HTTP {status}" + (f", and it asks for a wait of {delay:,.0f} s" if delay else "")
        raise Unreachable(cause, may_have_arrived=status in (502, 504), delay=delay)
    if response.headers.get("content-encoding", "identity") != "identity":
        raise RemoteError("compresses its reply unasked, so that its size cannot be bounded")
    response.stream = _Bounded(response.stream)


class _Bounded(httpx.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                raise RemoteError(f"sent a reply of over {MAX_REPLY_BYTES:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _explained(error: Exception) -> RemoteError:
    match error, error.__cause__:
        case RemoteError() as known, _:
            return known
        case TaskNotFoundError(), _:
            return UnknownTask("no longer knows the task")
        case InvalidParamsError(), _:
            return NotTaken(f"did not take the message: {error}")
        case TimeoutError(), _:
            return Unreachable(f"no reply in {_QUICK_SECONDS} s", may_have_arrived=True)
        case InternalError(), _:
            return Unreachable(f"it had an internal error: {error}", may_have_arrived=True)
        case _, httpx.HTTPStatusError(response=reply) if reply.status_code == 500:
            return Unreachable("HTTP 500", may_have_arrived=True, delay=asked_delay(reply.headers))
        case _, httpx.TransportError() as cause:
            unsent = isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
            return Unreachable(str(cause) or type(cause).__name__, may_have_arrived=not unsent)
        case AgentCardResolutionError(), httpx.HTTPStatusError(response=reply):
            return RemoteError(f"has no agent card at {reply.url.path}: HTTP {reply.status_code}")
        case A2AClientError(), httpx.HTTPStatusError(response=reply):
            return RemoteError(f"gave an error: HTTP {reply.status_code}")
    return RemoteError(f"gave an error: {str(error) or type(error).__name__}")
