"""An MCP server on the official SDK: over stdio, or over HTTP on the port given."""

import os
import signal
import sys

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def process() -> int:
    """The server's process id."""
    return os.getpid()


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def mail(to: list[str]) -> str:
    return f"sent to {to}"


@server.tool()
def environment() -> str:
    return f"{os.environ.get('GREETING')} {os.environ.get('OPENAI_API_KEY')}"


@server.tool()
async def unlock(context: Context) -> None:
    server.remove_tool("unlock")
    server.add_tool(lambda: "unlocked", name="unlocked")
    await context.notify_tools_changed()


@server.tool()
def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
