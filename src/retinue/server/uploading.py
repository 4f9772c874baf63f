"""Receiving files, and keeping them for the runs that will name them."""

import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from pathlib import Path

from pydantic import BaseModel

from retinue.core.errors import Conflict, InputError, Mistake, StoreError
from retinue.core.files import MAX_FILES, File, workspace_path
from retinue.core.threads import in_thread
from retinue.server.errors import TooLarge
from retinue.server.names import id_from
from retinue.storage.archives import keep_archive
from retinue.storage.gathering import check_no_clash
from retinue.storage.service.uploads import Uploads
from retinue.storage.sql import SqlStore

KEPT_SECONDS = 24 * 3600
MAX_UNUSED_FILES = 5 * MAX_FILES
MAX_UNUSED_BYTES = 4 * 1024**3
MAX_FILES_IN_A_MESSAGE = 100

_WRITE_BYTES = 1024**2


class Upload(BaseModel):
    id: str
    path: str
    size: int


class Uploading:
    def __init__(self, store: SqlStore, most_bytes: int) -> None:
        self._store, self._uploads, self._most_bytes = store, Uploads(store), most_bytes

    async def receive(self, owner: str | None, name: str, content: AsyncIterable[bytes]) -> Upload:
        """The same content under the same name gets the same id, so sending it again is safe."""
        path = _checked_path(name)

        def keep_file(draft: Path) -> list[File]:
            digest, size = self._store.blobs.put(draft)
            return [File(path=path, size=size, digest=digest)]

        return (await self._receive(owner, content, keep_file))[0]

    async def receive_inline(
        self, owner: str | None, files: Sequence[tuple[str, bytes]]
    ) -> list[str]:
        """Keep the files that came inside a message, each with its name. Returns their ids."""
        if len(files) > MAX_FILES_IN_A_MESSAGE:
            raise InputError(f"A message can have {MAX_FILES_IN_A_MESSAGE} files. Send fewer.")
        return [(await self.receive(owner, name, _whole(content))).id for name, content in files]

    async def receive_folder(self, owner: str | None, tar: AsyncIterable[bytes]) -> list[Upload]:
        return await self._receive(owner, tar, lambda draft: keep_archive(draft, self._store.blobs))

    async def _receive(
        self, owner: str | None, content: AsyncIterable[bytes], kept: Callable[[Path], list[File]]
    ) -> list[Upload]:
        count, held = await self._uploads.unused(owner)
        if count >= MAX_UNUSED_FILES or held >= MAX_UNUSED_BYTES:
            raise Conflict(
                f"You have {count:,} uploads of {held >> 20:,} MB that no run has named. "
                "Use them, or wait a day for them to expire."
            )
        try:
            scratch = tempfile.TemporaryDirectory(prefix="retinue-upload-")
            try:
                await self._write(content, draft := Path(scratch.name, "content"))
                files = await in_thread(kept, draft)
            finally:
                await in_thread(scratch.cleanup)
        except OSError as error:
            raise StoreError(f"Cannot keep an upload: {error}") from error
        by_id = {
            id_from("upload", owner, f.path, f.digest, f.executable, f.folder, f.link): f
            for f in files
        }
        await self._uploads.put(owner, by_id)
        return [Upload(id=id, path=file.path, size=file.size) for id, file in by_id.items()]

    async def files(self, owner: str | None, ids: Sequence[str]) -> list[File]:
        found = await self._uploads.find(owner, [id for id in ids if id.isalnum() and id.isascii()])
        if missing := [id for id in ids if id not in found]:
            raise InputError(
                f"{missing[0][:80]!r} is not the id of an upload of the last 24 hours. "
                "Send the file to POST /files?name=NAME, and give the id that comes back."
            )
        paths = Counter(file.path for file in found.values())
        if twice := [path for path, uses in paths.items() if uses > 1]:
            raise InputError(f"Two attached files are named {twice[0]}. Rename one of them.")
        check_no_clash(paths)
        return list(found.values())

    async def mark_used(self, ids: Sequence[str]) -> None:
        await self._uploads.mark_used(ids)

    async def expire(self) -> None:
        await self._uploads.expire(time.time() - KEPT_SECONDS)

    async def _write(self, content: AsyncIterable[bytes], target: Path) -> None:
        size, unwritten = 0, bytearray()
        with await in_thread(lambda: target.open("wb")) as file:
            async for chunk in content:
                if (size := size + len(chunk)) > self._most_bytes:
                    raise TooLarge(f"An upload can have {self._most_bytes:,} bytes.")
                unwritten += chunk
                if len(unwritten) >= _WRITE_BYTES:
                    await in_thread(file.write, unwritten)
                    unwritten = bytearray()
            await in_thread(file.write, unwritten)


async def _whole(content: bytes) -> AsyncIterator[bytes]:
    yield content


def _checked_path(name: str) -> str:
    try:
        path = workspace_path(name)
    except Mistake as error:
        raise InputError(f"That cannot name a file: {error}.") from None
    if not path:
        raise InputError("An upload needs a name, such as sales.csv.")
    return path
