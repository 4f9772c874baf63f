"""A run's files, as one task may see and change them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Protocol

from retinue.core.errors import Mistake, choices
from retinue.core.events import Event, FileDeleted, FileRead, FileWritten
from retinue.core.files import MAX_FILES, MAX_WRITTEN_BYTES, File, within, workspace_path
from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread


class Contents(Protocol):
    async def fetch(self, digest: str) -> Path: ...
    def put(self, content: bytes | Path) -> tuple[str, int]: ...


@dataclass(frozen=True)
class Workspace:
    """Use it on the event loop only. Whatever it refuses is a `Mistake`, for the model."""

    record: RunRecord
    task: TaskRecord
    contents: Contents
    journal: Callable[[Event], None]
    reads: Sequence[str]
    writes: Sequence[str]
    exclusive: Callable[[], AbstractAsyncContextManager[None]]
    """Keeps other writers out between a check and its write."""

    def files(self) -> dict[str, File]:
        """The latest version of each file that the task may read."""
        folders = [*self.reads, *self.writes]
        return {path: file for path, file in self.record.files.items() if within(path, folders)}

    def find(self, written: str) -> File:
        path = workspace_path(written)
        if not within(path, [*self.reads, *self.writes]):
            raise Mistake(f"you may read only in: {_listed([*self.reads, *self.writes])}")
        if path not in self.record.files:
            raise Mistake(f"there is no file {path!r}. {choices(path, self.files())}")
        return self.record.files[path]

    async def content_of(self, file: File) -> Path:
        """Where its bytes lie, to be read and never changed."""
        return await self.contents.fetch(file.digest)

    def mark_seen(self, file: File) -> None:
        if self.task.files_seen.get(file.path) != file.version:
            self.journal(FileRead(path=file.path, version=file.version))

    async def write(self, written: str, content: bytes | Path, *, over: int | None = None) -> File:
        """Add a version. `over` is the version that it builds on; by default, the last one seen."""
        path = self._writable(written)
        digest, size = await in_thread(self.contents.put, content)
        async with self.exclusive():
            return self._add_version(path, digest, size, over)

    async def delete(self, written: str, *, over: int | None = None) -> None:
        """Its earlier versions stay in the store."""
        async with self.exclusive():
            if current := self.record.files.get(self._writable(written)):
                self._check_seen(current, over)
                self.journal(FileDeleted(path=current.path))

    def _add_version(self, path: str, digest: str, size: int, over: int | None) -> File:
        current = self.record.files.get(path)
        if current and current.digest == digest:
            self.mark_seen(current)
            return current
        if current:
            self._check_seen(current, over)
        else:
            self._check_room_for(path)
        if self.record.bytes_written + size > MAX_WRITTEN_BYTES:
            raise Mistake(f"a run can write {MAX_WRITTEN_BYTES >> 20:,} MB in all")
        version = self.record.last_versions.get(path, 0) + 1
        file = File(
            path=path,
            version=version,
            size=size,
            digest=digest,
            author=self.task.agent,
            task=self.task.id,
        )
        self.journal(FileWritten(file=file))
        return file

    def _writable(self, written: str) -> str:
        path = workspace_path(written)
        if not path:
            raise Mistake("give the path of a file")
        if not within(path, self.writes):
            raise Mistake(f"{path} was not written: you may write only in: {_listed(self.writes)}")
        return path

    def _check_seen(self, current: File, over: int | None) -> None:
        if current.version != (self.task.files_seen.get(current.path) if over is None else over):
            author = f"{current.author} (task {current.task})" if current.author else "the user"
            raise Mistake(
                f"conflict: {current.path} is at version {current.version}, by {author}, which you "
                "have not seen. Nothing was written. Read it, then write again."
            )

    def _check_room_for(self, path: str) -> None:
        files = self.record.files
        if len(files) >= MAX_FILES:
            raise Mistake(f"a workspace can have {MAX_FILES:,} files")
        if any(other.startswith(f"{path}/") for other in files):
            raise Mistake(f"{path} is a folder")
        if clash := [str(folder) for folder in PurePosixPath(path).parents if str(folder) in files]:
            raise Mistake(f"{clash[0]} is a file, so it cannot be a folder too")


def _listed(folders: Sequence[str]) -> str:
    return ", ".join(f"{folder}/" for folder in dict.fromkeys(folders)) or "(no folder)"
