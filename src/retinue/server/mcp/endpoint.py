"""MCP over streamable HTTP."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from retinue.server.mcp.handler import CALL_ENDED, mcp_server
from retinue.server.service import Service

IDLE_SECONDS = 30 * 60

_LAST_RESULTS_SECONDS = 1


class OwnersSessions:
    """One owner's MCP sessions. No other owner's request is ever given to their manager."""

    def __init__(self, service: Service, owner: str | None) -> None:
        self.manager = StreamableHTTPSessionManager(
            mcp_server(service, owner),
            session_idle_timeout=IDLE_SECONDS,
            max_sessions=service.settings.readers,
        )
        self.ready, self._closing = asyncio.Event(), asyncio.Event()
        self.posts: set[asyncio.Event] = set()
        """For each POST that is open, the event of its end."""
        self._running = asyncio.create_task(self._run())
        service.on_stop.push_async_callback(self._close)

    async def _run(self) -> None:
        """The manager must be entered and left by one task, which no request's can be."""
        async with self.manager.run():
            self.ready.set()
            await self._closing.wait()

    async def _close(self) -> None:
        """Open calls get a moment to say that the server is stopping."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_RESULTS_SECONDS):
                await asyncio.gather(*(ended.wait() for ended in self.posts))
        self._closing.set()
        await self._running


class McpEndpoint:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._sessions: dict[str | None, OwnersSessions] = {}

    async def call(self, request: Request) -> Response:
        service, owner = self._service, request.scope["owner"]
        body = await request.body()  # so that one that is too large gets the guard's refusal
        if service.followers.dismissed:  # until then, runs that drain can be answered or cancelled
            service.check_serving()
        if owner not in self._sessions:
            self._sessions[owner] = OwnersSessions(service, owner)
        sessions = self._sessions[owner]
        await sessions.ready.wait()

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            ended = scope[CALL_ENDED] = asyncio.Event()
            listens = request.method == "GET"
            if not listens:
                sessions.posts.add(ended)
            try:
                with service.reading.place_for_a_stream(owner) if listens else nullcontext():
                    await sessions.manager.handle_request(scope, _again(body, receive), send)
            finally:
                ended.set()
                sessions.posts.discard(ended)

        return _HandedOver(respond)


class _HandedOver(Response):
    def __init__(self, app: Callable[[Scope, Receive, Send], Awaitable[None]]) -> None:
        super().__init__()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)


def _again(body: bytes, receive: Receive) -> Receive:
    """Gives the body that has been read already, and then whatever else comes."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
