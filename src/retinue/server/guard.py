"""The one door to every route: who is calling, from where, and with how large a body."""

import ipaddress
import re
import string

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retinue.server.addresses import own_path
from retinue.server.origins import may_call
from retinue.server.refusals import refusal
from retinue.server.service import Service
from retinue.server.settings import Tokens

MAX_BODY_BYTES = 4 * 1024**2
MAX_CHAT_BYTES = 48 * 1024**2
"""A chat client has no uploads. It sends all of a conversation's files each time, as base64."""

OPEN_PATHS = frozenset({"/", "/health", "/ready", "/docs", "/openapi.json"})
"""They need no token, and tell nothing of the team or its runs."""
STATIC_FOLDER = "/static/"
"""Likewise, the scripts and styles of the console and of the API's docs."""

AGENT_CARD_PATH = "/.well-known/agent-card.json"
"""It tells of the team only with a token. Without one, it says that one is needed."""

_CHAT_PATHS = ("/v1/chat/completions", "/ag-ui")
_BASE64 = f"{string.ascii_letters}{string.digits}+/".encode()
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::\d+)?")


class Guard:
    """Puts the caller into `scope["owner"]`: its token's name, or None without tokens."""

    def __init__(self, app: ASGIApp, service: Service, tokens: Tokens) -> None:
        self._app, self._service, self._tokens = app, service, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        send = _unframed(send)
        headers, path = Headers(scope=scope), own_path(scope)
        most = MAX_BODY_BYTES
        if path in ("/files", "/folders"):
            most = self._service.settings.upload_mb * 1024**2
        elif path in _CHAT_PATHS:
            # Parsing multiplies the size of anything but a text, so only files get the extra room.
            most, receive = MAX_CHAT_BYTES, _limited(receive, MAX_BODY_BYTES, uncounted=_BASE64)
        try:
            scope["owner"] = self._admit(scope, headers, path)
            declared = headers.get("content-length", "")
            if declared.isdecimal() and int(declared) > most:
                raise _too_large(most)
        except HTTPException as error:
            return await refusal(scope, error.status_code, error.detail)(scope, receive, send)
        return await self._app(scope, _limited(receive, most), send)

    def _admit(self, scope: Scope, headers: Headers, path: str) -> str | None:
        owner = None
        if not self._tokens:
            _check_local(scope, headers)
        elif path not in OPEN_PATHS and not path.startswith(STATIC_FOLDER):
            scheme, _, token = headers.get("authorization", "").partition(" ")
            owner = self._tokens.owner_of(token.strip()) if scheme.lower() == "bearer" else None
            if owner is None and path != AGENT_CARD_PATH:
                raise HTTPException(401, "Send a valid token, as in Authorization: Bearer TOKEN.")
        if not may_call(scope, self._service.settings.cors, behind_a_proxy=bool(self._tokens)):
            raise HTTPException(
                403, "This server takes no requests from other sites' pages. --cors can allow one."
            )
        if self._service.state == "new":
            raise HTTPException(
                503, "The server was not started. Run it, or enter it with `async with server`."
            )
        return owner


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _check_local(scope: Scope, headers: Headers) -> None:
    """A web page can reach loopback, also under a name of its own. Its `Host` gives it away."""
    host = headers.get("host", "").lower()
    named, peer = _HOST.fullmatch(host), scope.get("client")
    if not (named and is_loopback(named[1] or named[2])) or (peer and not is_loopback(peer[0])):
        raise HTTPException(
            403, "Without tokens, this server answers only as localhost. Set RETINUE_TOKENS."
        )


def _limited(receive: Receive, most: int, uncounted: bytes = b"") -> Receive:
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        if (size := size + len(message.get("body", b"").translate(None, uncounted))) > most:
            raise _too_large(most)
        return message

    return counted


def _unframed(send: Send) -> Send:
    """Another site could lay its own page over a frame, and so steer a person's clicks."""

    async def with_header(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message.get("headers", ()), (b"x-frame-options", b"DENY")]
        await send(message)

    return with_header


def _too_large(most: int) -> HTTPException:
    advice = "Upload the long part as a file." if most == MAX_BODY_BYTES else "Send a smaller one."
    return HTTPException(413, f"The body is over the limit of {most >> 20:,} MB. {advice}")
