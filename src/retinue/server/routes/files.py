"""Files in and out, and the trace page. What a model wrote is never served as a page."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse

from retinue.core.errors import Conflict, InputError
from retinue.core.events import FileWritten, RunResumed, RunStarted
from retinue.core.threads import in_thread
from retinue.server.errors import NotFound
from retinue.server.routes import Owner, TheService
from retinue.server.uploading import Upload
from retinue.storage.attachments import find_file
from retinue.storage.patch import patch_of
from retinue.tracing.trace import PAGE_SANDBOX, Trace

_BYTES = "application/octet-stream"
_INERT = {
    "content-security-policy": "sandbox; default-src 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "private, no-cache",
}
# In a sandbox, the page has an origin of its own, and so cannot call this server. The rest of its
# policy is in the page.
_TRACE_POLICY = f"sandbox {PAGE_SANDBOX}; frame-ancestors 'none'"
_NO_CONTENT = "The store lacks a file's content. Was it moved without its folder of files?"
_RAW_BODY = {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}

router = APIRouter(tags=["files"])


@router.post("/files", status_code=201, openapi_extra={"requestBody": _RAW_BODY})
async def upload(name: str, request: Request, service: TheService, owner: Owner) -> Upload:
    """Keep the body as a file. A run gets it by naming its `id` under `files`."""
    service.check_serving()
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InputError("Send the file itself as the body, as curl --data-binary @FILE does.")
    return await service.uploads.receive(owner, name, request.stream())


@router.post("/folders", status_code=201, openapi_extra={"requestBody": _RAW_BODY})
async def upload_folder(request: Request, service: TheService, owner: Owner) -> list[Upload]:
    """Keep the files of the tar archive in the body, with their paths and modes."""
    service.check_serving()
    return await service.uploads.receive_folder(owner, request.stream())


@router.get("/runs/{id}/diff", response_class=PlainTextResponse)
async def diff(id: str, service: TheService, owner: Owner) -> PlainTextResponse:
    """The run's changes to its files, as a patch for `git apply`."""
    journal = await service.reading.journal(owner, id)
    try:
        patch = await in_thread(patch_of, journal, service.store.blobs) if journal else ""
    except FileNotFoundError:
        raise NotFound(_NO_CONTENT) from None
    return PlainTextResponse(patch, headers=_INERT)


@router.get("/runs/{id}/files/{path:path}", response_class=FileResponse)
async def download(
    id: str,
    path: str,
    service: TheService,
    owner: Owner,
    version: Annotated[int | None, Query(ge=1)] = None,
) -> FileResponse:
    """A file of the run's workspace; its latest version by default."""
    record = (await service.reading.standing(owner, id)).record
    file = record.files.get(path) if record else None
    if not file or version not in (None, file.version):
        journal = await service.reading.journal(owner, id, RunStarted | RunResumed | FileWritten)
        try:
            file = find_file(journal, path, version)
        except InputError as error:
            raise NotFound(str(error)) from None
    content = await in_thread(service.store.blobs.path, file.digest)
    if not await in_thread(content.exists):
        raise NotFound(_NO_CONTENT)
    name = file.path.rpartition("/")[2]
    return FileResponse(content, media_type=_BYTES, filename=name, headers=_INERT)


@router.get("/runs/{id}/trace", response_class=HTMLResponse, tags=["runs"])
async def trace(id: str, service: TheService, owner: Owner) -> HTMLResponse:
    """What the run did, as one page that needs nothing else."""
    if not (journal := await service.reading.journal(owner, id)):
        raise Conflict(f"Run {id} is queued, and has no trace yet.")
    page = await in_thread(lambda: Trace(journal, service.store.blobs).html())
    return HTMLResponse(page, headers={**_INERT, "content-security-policy": _TRACE_POLICY})
