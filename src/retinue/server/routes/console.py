"""The console's own files. They are the same for everyone, so they need no token."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, Response

from retinue.server.errors import NotFound

_FOLDERS = {
    "console": files("retinue.server") / "console",
    "viewer": files("retinue.tracing") / "viewer",
}
# Named here, since Windows lets any program change what `mimetypes` says.
_TYPES = {".js": "text/javascript", ".css": "text/css"}
_ASSETS = {
    f"{name}/{file.name}": (file.read_bytes(), kind)
    for name, folder in _FOLDERS.items()
    for file in folder.iterdir()
    if (kind := _TYPES.get(PurePath(file.name).suffix))
}
# Told of every module at once, a browser need not find them one import after another.
_PRELOADS = "".join(
    f'<link rel="modulepreload" href="static/{path}">\n'
    for path in _ASSETS
    if path.endswith(".js") and path != "viewer/trace.js"
)
_PAGE = (_FOLDERS["console"] / "index.html").read_text("utf-8").format(preloads=_PRELOADS)
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types markdown"
    ),
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def page() -> Response:
    return Response(_PAGE, headers=_HEADERS, media_type="text/html")


@router.get("/static/{path:path}")
async def asset(path: str) -> Response:
    if path not in _ASSETS:
        raise NotFound(f"The console has no file {path[:80]!r}.")
    content, kind = _ASSETS[path]
    return Response(content, headers=_HEADERS, media_type=kind)
