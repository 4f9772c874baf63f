"""MCP on standard input and output."""

import asyncio
from typing import IO

import anyio
from mcp.server.stdio import stdio_server

from retinue.server.mcp.handler import mcp_server
from retinue.server.service import Service


async def serve_stdio(service: Service, output: IO[str]) -> None:
    """Serve until standard input ends, or this is cancelled. No run is left at work."""
    server = mcp_server(service, None)
    left = asyncio.Event()

    async def serve() -> None:
        async with stdio_server(stdout=anyio.wrap_file(output)) as (reader, writer):
            try:
                await server.run(reader, writer, server.create_initialization_options())
            finally:
                left.set()

    await service.start(for_one_client=True)
    serving = asyncio.create_task(serve())
    serving.add_done_callback(lambda _: left.set())
    try:
        await asyncio.shield(serving)
    finally:
        serving.cancel()
        await left.wait()  # not for the task, whose read of standard input cannot be interrupted
        while service.reading.streams[None]:  # noqa: ASYNC110 (each call is being cancelled)
            await asyncio.sleep(0.01)
        await service.stop()
