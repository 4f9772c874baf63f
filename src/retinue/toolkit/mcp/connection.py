"""The session with one MCP server. It is kept across runs, and opened again when it is lost."""

import asyncio
import contextvars
import logging
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from retinue.core.errors import missing_extra
from retinue.core.forking import around_fork
from retinue.core.services import McpServer, expand
from retinue.core.text import one_line
from retinue.core.threads import in_thread, on_shared_loop

_CONNECT_SECONDS = 60
_LISTEN_AGAIN_SECONDS = 10
_STOP_SECONDS = 10
_MOST_TOOLS = 2_000
_MOST_PAGES = 200


class Outage(Exception):
    """The server cannot be reached, or did not reply."""

    def __init__(self, message: str, *, may_have_arrived: bool) -> None:
        super().__init__(message)
        self.may_have_arrived = may_have_arrived


@dataclass(frozen=True)
class Listing:
    tools: Sequence[Any]
    instructions: str | None
    version: int


@dataclass
class _Link:
    client: asyncio.Future[Any]
    holder: asyncio.Task[None] | None = None
    done_with: asyncio.Event = field(default_factory=asyncio.Event)
    status: int | None = None
    """The HTTP status of the latest request, which the SDK's errors leave out."""
    is_forgotten: bool = False
    """Whether the server has said that it does not know the session."""


class McpConnection:
    """Lives on the shared loop, so that runs on any loop use the one session."""

    def __init__(self, name: str, server: McpServer) -> None:
        if not find_spec("mcp"):
            raise missing_extra("An MCP server", "mcp")
        self.name, self._server = name, server
        self.version = 0
        """Rises whenever the server's tools may have changed."""
        self.ever_offered: set[str] = set()
        self._link: _Link | None = None
        self._listing: Listing | None = None
        around_fork(self, in_child=McpConnection._forget_link)

    async def listing(self) -> Listing:
        """While the server is away, what it last offered, since a call may well reach it again."""
        if self._listing is None:
            self._listing = await on_shared_loop(self._list())
        elif self._listing.version != self.version:
            with suppress(Exception):
                self._listing = await on_shared_loop(self._list())
        return self._listing

    async def call(self, tool: str, arguments: dict[str, Any], *, repeatable: bool) -> Any:
        for is_last_try in (False, True):
            try:
                return await on_shared_loop(self._request("call_tool", tool, arguments))
            except Outage as outage:
                if outage.may_have_arrived and not repeatable:
                    said = f"{outage}. The call may or may not have taken effect."
                    raise Outage(said, may_have_arrived=True) from None
                if is_last_try:
                    raise
        raise AssertionError("unreachable")

    def close(self) -> None:
        if self._link:
            self._link.client.get_loop().call_soon_threadsafe(self._link.done_with.set)

    async def stop(self) -> None:
        """End the session and wait for its program to end, also if that has never answered."""

        async def end(link: _Link) -> None:
            assert link.holder
            link.done_with.set()
            if not link.client.done():
                link.holder.cancel()
            await asyncio.wait([link.holder], timeout=_STOP_SECONDS)

        if self._link:
            await on_shared_loop(end(self._link))

    def _forget_link(self) -> None:
        """The session and its loop are the parent's, so a forked child opens its own."""
        self._link = None

    async def _list(self) -> Listing:
        version, page = self.version, await self._request("list_tools")
        listed = list(page.tools)
        for _ in range(_MOST_PAGES):
            if not page.next_cursor or len(listed) >= _MOST_TOOLS:
                break
            page = await self._request("list_tools", cursor=page.next_cursor)
            listed += page.tools
        assert self._link
        self.ever_offered.update(tool.name for tool in listed)
        return Listing(listed, (await self._link.client).instructions, version)

    async def _request(self, method: str, *args: Any, **options: Any) -> Any:
        await in_thread(import_module, "mcp")
        if self._link is None or self._link.done_with.is_set():
            self._link = _Link(asyncio.get_running_loop().create_future())
            self._link.holder = asyncio.create_task(
                self._hold(self._link), context=contextvars.Context()
            )
        link = self._link
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                client = await asyncio.shield(link.client)
            return await getattr(client, method)(*args, **options)
        except Exception as error:
            raise self._explained(error, link) from None

    def _explained(self, error: Exception, link: _Link) -> Exception:
        """Also ends the session, if the error shows that it is of no more use."""
        import mcp

        was_open = link.client.done() and not link.client.exception()
        is_forgotten = link.is_forgotten or isinstance(error, mcp.SessionNotFoundError)
        is_closed = link.done_with.is_set() or isinstance(error, mcp.ConnectionClosedError)
        is_alive = was_open and not (is_closed or is_forgotten)
        if not is_alive:
            link.done_with.set()
        if link.status in (401, 403):
            return PermissionError(
                f"the MCP server {self.name} refused the credentials (HTTP {link.status}). "
                "Check its `headers`, and the variables that they name"
            )
        if is_alive and isinstance(error, mcp.RequestTimeoutError):
            return TimeoutError(
                f"the MCP server {self.name} did not reply within its timeout. "
                "The call may or may not have taken effect."
            )
        if is_alive:
            return error
        return Outage(
            f"the MCP server {self.name} is out of reach ({_cause(error)})",
            may_have_arrived=was_open and not (is_forgotten and _is_a_reply(error)),
        )

    async def _hold(self, link: _Link) -> None:
        """The SDK must open and close a session in one task."""
        from mcp import Client

        try:
            async with AsyncExitStack() as stack:
                client = Client(
                    await self._transport(stack, link),
                    read_timeout_seconds=self._server.timeout,
                    message_handler=self._hear,
                    middleware=[_mended],
                    cache=None,
                )
                link.client.set_result(await stack.enter_async_context(client))
                self.version += self._listing is not None  # it may have been restarted
                stack.callback(asyncio.create_task(self._listen(client)).cancel)
                await link.done_with.wait()
        except Exception as error:
            if not link.client.done():
                link.client.set_exception(error)
        finally:
            link.done_with.set()

    async def _hear(self, message: Any) -> None:
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            self.version += 1

    async def _listen(self, client: Any) -> None:
        """From protocol version 2026-07-28 on, a server tells of changes only when it is asked."""
        from mcp.client.subscriptions import SubscriptionLost

        with suppress(Exception):  # an older server, or one that turns the request down
            while client.server_capabilities.tools.list_changed:
                with suppress(SubscriptionLost):
                    async with client.listen(tools_list_changed=True) as changes:
                        self.version += 1  # for any change that came before the subscription
                        async for _ in changes:
                            self.version += 1
                await asyncio.sleep(_LISTEN_AGAIN_SECONDS)

    async def _transport(self, stack: AsyncExitStack, link: _Link) -> Any:
        import httpx2
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        server = self._server
        if server.command:
            environment = {name: expand(value) for name, value in server.env.items()}
            arguments = [expand(argument) for argument in server.args]
            program = StdioServerParameters(
                command=server.command, args=arguments, env=environment, cwd=server.cwd
            )
            # A notebook's own stderr has no descriptor for a child to inherit.
            return stdio_client(program, sys.__stderr__ or sys.stderr)

        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                link.status = response.status_code
                # The specification has 404 for that, but many servers answer 400.
                if link.status == 400 and "mcp-session-id" in response.request.headers:
                    link.is_forgotten = b"session" in (await response.aread()).lower()

        http = await in_thread(
            httpx2.AsyncClient,
            headers={name: expand(value) for name, value in server.headers.items()},
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [note_status]},
        )
        url = expand(server.url or "")
        hide = partial(_without_credentials, httpx2.URL(url))  # the client logs each address
        logging.getLogger("httpx2").addFilter(hide)
        stack.callback(logging.getLogger("httpx2").removeFilter, hide)
        return streamable_http_client(url, http_client=await stack.enter_async_context(http))


async def _mended(message: Any, call_next: Any) -> Any:
    """Servers leave out fields that would be empty, for which the SDK refuses the whole reply."""
    result = await call_next(message)
    if isinstance(result, dict) and "structuredContent" in result:
        result.setdefault("content", [])
    if isinstance(result, dict) and message.method == "tools/list":
        for tool in result.get("tools", ()):
            tool["inputSchema"] = {"type": "object", **(tool.get("inputSchema") or {})}
    return result


def _without_credentials(url: Any, record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(
            url.host if isinstance(a, type(url)) and a == url else a for a in record.args
        )
    return True


def _is_a_reply(error: Exception) -> bool:
    import mcp

    return isinstance(error, mcp.MCPError) and not isinstance(
        error, mcp.ConnectionClosedError | mcp.RequestTimeoutError
    )


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    return one_line(str(error), 200) or type(error).__name__
