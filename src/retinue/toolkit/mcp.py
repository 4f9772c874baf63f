"""Tools from MCP servers. A session is kept across calls and runs, and reopened when it is lost."""

import asyncio
import contextvars
import logging
import re
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from retinue.core.errors import choices, missing_extra
from retinue.core.forking import around_fork
from retinue.core.services import McpServer, expand
from retinue.core.text import as_json, one_line
from retinue.core.threads import in_thread, on_shared_loop
from retinue.toolkit.adapters import lean_schema, refuse_unknown
from retinue.toolkit.tool import Tool, ToolContext

_CONNECT_SECONDS = 60
_MOST_TOOLS = 2_000


class Outage(Exception):
    """The server cannot be reached."""


@dataclass
class _Link:
    client: asyncio.Future[Any]
    holder: asyncio.Task[None] | None = None
    done_with: asyncio.Event = field(default_factory=asyncio.Event)


class McpConnection:
    """Lives on the shared loop, so that runs on any loop use the one session."""

    def __init__(self, name: str, server: McpServer) -> None:
        if not find_spec("mcp"):
            raise missing_extra("An MCP server", "mcp")
        self.name, self._server = name, server
        self._link: _Link | None = None
        self._tools: dict[str, Tool] | None = None
        around_fork(self, in_child=McpConnection._forget_link)

    async def tools(self) -> dict[str, Tool]:
        """By the names that the server gives them."""
        if self._tools is None:
            self._tools = await on_shared_loop(self._list_tools())
        return self._tools

    def close(self) -> None:
        if self._link:
            self._link.client.get_loop().call_soon_threadsafe(self._link.done_with.set)

    def _forget_link(self) -> None:
        """The session and its loop are the parent's, so a forked child opens its own."""
        self._link = None

    async def _list_tools(self) -> dict[str, Tool]:
        page = await self._request("list_tools")
        listed = list(page.tools)
        while page.next_cursor and page.tools and len(listed) < _MOST_TOOLS:
            page = await self._request("list_tools", cursor=page.next_cursor)
            listed += page.tools
        return {offered.name: self._adapt(offered) for offered in listed}

    def _adapt(self, offered: Any) -> Tool:
        hints = offered.annotations
        repeatable = bool(hints and (hints.read_only_hint or hints.idempotent_hint))
        return Tool(
            re.sub(r"[^A-Za-z0-9_-]", "_", offered.name)[:64],
            offered.description or "",
            lean_schema(offered.input_schema),
            partial(self._call, offered.name, repeatable),
            repeatable=repeatable,
            validate=partial(_with_defaults, offered.input_schema),
        )

    async def _call(
        self, name: str, repeatable: bool, arguments: dict[str, Any], _: ToolContext
    ) -> str:
        try:
            result = await on_shared_loop(self._request("call_tool", name, arguments))
        except Outage as outage:
            if not repeatable:
                raise Outage(f"{outage}. The call may or may not have taken effect.") from None
            result = await on_shared_loop(self._request("call_tool", name, arguments))
        parts = (
            getattr(getattr(block, "resource", block), "text", f"[{block.type}]")
            for block in result.content
        )
        text = "\n".join(parts) or as_json(result.structured_content)
        if result.is_error:
            raise RuntimeError(text)
        return text

    async def _request(self, method: str, *args: Any, **options: Any) -> Any:
        await in_thread(import_module, "mcp")
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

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
            was_open = link.client.done() and not link.client.exception()
            ended = isinstance(error, MCPError) and (
                error.code == CONNECTION_CLOSED or "session" in str(error).lower()
            )
            if was_open and isinstance(error, MCPError) and not ended:
                raise  # the server is there, and said no
            link.done_with.set()
            raise Outage(f"the MCP server {self.name} is out of reach ({_cause(error)})") from None

    async def _hold(self, link: _Link) -> None:
        """The SDK must open and close a session in one task."""
        from mcp import Client

        try:
            async with AsyncExitStack() as stack:
                client = Client(
                    await self._transport(stack), read_timeout_seconds=self._server.timeout
                )
                link.client.set_result(await stack.enter_async_context(client))
                await link.done_with.wait()
        except Exception as error:
            if not link.client.done():
                link.client.set_exception(error)
        finally:
            link.done_with.set()

    async def _transport(self, stack: AsyncExitStack) -> Any:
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
        headers = {name: expand(value) for name, value in server.headers.items()}
        http = await in_thread(
            httpx2.AsyncClient, headers=headers, timeout=httpx2.Timeout(30, read=None)
        )
        url = expand(server.url or "")
        hide = partial(_without_credentials, httpx2.URL(url))  # the client logs each address
        logging.getLogger("httpx2").addFilter(hide)
        stack.callback(logging.getLogger("httpx2").removeFilter, hide)
        return streamable_http_client(url, http_client=await stack.enter_async_context(http))


@dataclass(frozen=True)
class McpToolset:
    """What one entry of an agent's allow-list lets through."""

    connection: McpConnection
    pattern: str

    @property
    def name(self) -> str:
        return f"mcp:{self.connection.name}/{self.pattern}"

    async def tools(self) -> Sequence[Tool]:
        offered = await self.connection.tools()
        if allowed := [tool for name, tool in offered.items() if fnmatchcase(name, self.pattern)]:
            return allowed
        raise LookupError(f"the server has no such tool. {choices(self.pattern, offered)}")


def _with_defaults(schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Only the server can validate the arguments, but its schema tells their defaults."""
    refuse_unknown(schema, arguments)
    described = schema.get("properties", {}).items()
    defaults = {k: v["default"] for k, v in described if isinstance(v, dict) and "default" in v}
    return defaults | arguments


def _without_credentials(url: Any, record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(
            url.host if isinstance(a, type(url)) and a == url else a for a in record.args
        )
    return True


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    return one_line(str(error), 200) or type(error).__name__
