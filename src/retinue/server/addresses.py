"""Where a request was sent: its path within this server, and the server's own address."""

from starlette.requests import HTTPConnection
from starlette.types import Scope


def own_path(scope: Scope) -> str:
    """The path without the prefix under which another application has mounted this one."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))


def base_url(request: HTTPConnection) -> str:
    """Where this caller reaches the server. It must only ever be told back to the same caller."""
    proto = forwarded(request, "proto")
    scheme = proto if proto in ("http", "https") else request.url.scheme
    root = request.scope.get("root_path", "").rstrip("/")
    prefix = forwarded(request, "prefix").rstrip("/")
    path = root if f"{root}/".startswith(f"{prefix}/") else prefix + root
    return f"{scheme}://{forwarded(request, 'host') or request.url.netloc}{path}"


def forwarded(request: HTTPConnection, what: str) -> str:
    return request.headers.get(f"x-forwarded-{what}", "").partition(",")[0].strip()
