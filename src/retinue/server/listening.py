"""The socket, and uvicorn on it."""

import asyncio
import math
import socket
import sys
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from retinue.core.errors import ConfigError
from retinue.server.frames import PIECE_BYTES
from retinue.server.guard import is_loopback
from retinue.server.settings import needs_tokens

MAX_HEADER_BYTES = 65_536
STALLED_SECONDS = 30.0

_BACKLOG = 4_096
_OPEN_FILES = 65_536


def bind(host: str, port: int, *, public: bool) -> socket.socket:
    """Unless `public`, only on loopback."""
    if not 0 <= port <= 65_535:
        raise ConfigError(f"A port is a number up to 65535, or 0 for any free one, not {port}.")
    try:
        found = socket.getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
        family, *_, address = min(found, key=lambda each: each[0])  # IPv4, if it has both
        if not public and not is_loopback(str(address[0])):
            raise needs_tokens(host or "every address")
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {cause}. Pick another host or port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    with suppress(AttributeError, OSError):  # or the system holds megabytes for a stalled reader
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 2 * PIECE_BYTES)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def allow_many_open_files() -> None:
    """A run at work holds a lock file, a connection to its model, and often one to its caller."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in (10_240, _OPEN_FILES):  # macOS may refuse the second
            most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            if 0 <= soft < most:
                with suppress(ValueError, OSError):
                    resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


class _DropsStalledReaders(H11Protocol):
    """Left alone, uvicorn waits without end for a caller that has stopped reading."""

    _watch: asyncio.TimerHandle | None = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._check_progress(math.inf)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._watch:
            self._watch.cancel()

    def _check_progress(self, unsent_before: float) -> None:
        if (unsent := self.transport.get_write_buffer_size()) >= unsent_before:
            self.transport.abort()
        elif unsent:
            self._watch = self.loop.call_later(STALLED_SECONDS, self._check_progress, unsent)


class Listening:
    """Off the main thread, uvicorn leaves signals alone, so the drain can come before its exit."""

    def __init__(self, app: ASGIApp, listener: socket.socket) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            interface="asgi3",
            # Left to choose, uvicorn prefers parsers that read headers of any size.
            http=_DropsStalledReaders,
            h11_max_incomplete_event_size=MAX_HEADER_BYTES,
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=75,  # longer than clients and proxies keep an idle connection
            timeout_graceful_shutdown=2,
        )
        self._uvicorn, self._listener = uvicorn.Server(config), listener

    async def start(self) -> None:
        self._serving = asyncio.create_task(self._uvicorn.serve([self._listener]))

    async def stop(self) -> None:
        self._uvicorn.should_exit = True
        await self._serving
