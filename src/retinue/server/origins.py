"""Which web pages may call the server: its own, and those of the origins that `--cors` names."""

import re
from collections.abc import Sequence

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection
from starlette.types import Scope

from retinue.core.errors import ConfigError
from retinue.server.addresses import forwarded

MAX_ORIGINS = 100

_ORIGIN = re.compile(
    r"(https?|tauri|capacitor|(?:chrome|moz)-extension)://"
    r"([a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(?::([1-9][0-9]{0,4}))?/?"
)
_DEFAULT_PORTS = {"http": "80", "https": "443"}
_READABLE_HEADERS = [
    "content-disposition",
    "location",
    "mcp-session-id",
    "retry-after",
    "www-authenticate",
    "x-retinue-ignored",
    "x-should-retry",
]


def checked_origins(given: Sequence[str] | str) -> tuple[str, ...]:
    """Each as a browser writes it in `Origin`. One that no browser would send is refused."""
    origins = [given] if isinstance(given, str) else [*(given or ())]
    if len(origins) > MAX_ORIGINS:
        raise ConfigError(f"A server takes {MAX_ORIGINS} origins for CORS. Name fewer.")
    return tuple(map(_checked_origin, origins))


def _checked_origin(given: object) -> str:
    found = _ORIGIN.fullmatch(given.lower()) if isinstance(given, str) else None
    if not found or int(found[3] or 0) > 65_535:
        raise ConfigError(
            f"{str(given)[:100]!r} is not an origin for CORS. Give a scheme, a host and any port, "
            "with no path and no *, as in https://app.example or http://localhost:3000."
        )
    scheme, host, port = found.groups()
    return f"{scheme}://{host}" + ("" if port in (None, _DEFAULT_PORTS.get(scheme)) else f":{port}")


def allow_origins(app: FastAPI, origins: Sequence[str]) -> None:
    """This goes outside the guard: a preflight has no token, and a page must read a refusal."""
    if origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST", "PUT", "DELETE"],
            allow_headers=["*"],
            expose_headers=_READABLE_HEADERS,
        )


def may_call(scope: Scope, allowed: Sequence[str], *, behind_a_proxy: bool) -> bool:
    """False if a browser sent the request for a page of an origin that is not allowed."""
    request = HTTPConnection(scope)
    headers = request.headers
    origin, site = headers.get("origin"), headers.get("sec-fetch-site")
    if origin is None:  # a page's images and scripts are fetched without it, and so is a link
        is_a_link = (scope["method"], headers.get("sec-fetch-dest")) == ("GET", "document")
        return is_a_link or site not in ("cross-site", "same-site")
    hosts = [headers.get("host", ""), forwarded(request, "host") if behind_a_proxy else ""]
    own = [f"{scheme}://{host.lower()}" for host in hosts if host for scheme in ("http", "https")]
    return origin.lower() in (*own, *allowed) or (behind_a_proxy and site == "same-origin")
