"""A run's files, as one task may see and change them."""

import asyncio
import hashlib
from collections.abc import Callable, Container, Coroutine, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Protocol, TypeVar

from retinue.core.errors import Mistake, choices
from retinue.core.events import Event, FileDeleted, FileRead, FileWritten
from retinue.core.files import MAX_FILES, MAX_WRITTEN_BYTES, File, within, workspace_path
from retinue.core.record import RunRecord
from retinue.core.run import Question
from retinue.core.secrets import PLACEHOLDER, PLACEHOLDER_ADVICE
from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread

T = TypeVar("T")


class Contents(Protocol):
    async def fetch(self, digest: str) -> Path: ...
    def put(self, content: bytes) -> tuple[str, int]: ...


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
    refused: Container[str]
    """The paths that a person refused to have written."""

    def files(self) -> dict[str, File]:
        """The latest version of each file that the task may read."""
        folders = [*self.reads, *self.writes]
        return {path: file for path, file in self._latest().items() if within(path, folders)}

    def find(self, written: str) -> File:
        path = workspace_path(written)
        if not within(path, [*self.reads, *self.writes]):
            raise Mistake(f"you may read only in: {_listed([*self.reads, *self.writes])}")
        if not (file := self._latest().get(path)):
            raise Mistake(f"there is no file {path!r}. {choices(path, self.files())}")
        return file

    async def content_of(self, file: File) -> Path:
        """Where its bytes lie, to be read and never changed."""
        return await self.contents.fetch(file.digest)

    def mark_seen(self, file: File) -> None:
        if self.task.files_seen.get(file.path) != file.version:
            self.journal(FileRead(path=file.path, version=file.version))

    async def write(self, written: str, content: bytes, *, over: int | None = None) -> File:
        """Add a version. `over` is the version that it builds on; by default, the last one seen."""
        path = self._writable(written)
        if PLACEHOLDER.encode() in content:
            raise Mistake(f"{path} was not written, since it {PLACEHOLDER_ADVICE}")
        file = await self._put(path, content, over)
        self.mark_seen(file)
        return file

    async def delete(self, written: str, *, over: int | None = None) -> None:
        """Its earlier versions stay in the store."""
        await self._remove(self._writable(written), over)

    def _latest(self) -> Mapping[str, File]:
        return self.record.files

    async def _put(self, path: str, content: bytes, over: int | None) -> File:
        # Checked first too, so that the store keeps no content that no journal points to.
        digest = await in_thread(lambda: hashlib.sha256(content).hexdigest())
        self._check_write(path, digest, len(content), over)
        await in_thread(self.contents.put, content)
        async with self.exclusive():
            self._check_write(path, digest, len(content), over)
            return self._add_version(path, digest, len(content))

    async def _remove(self, path: str, over: int | None) -> None:
        async with self.exclusive():
            if current := self.record.files.get(path):
                self._check_seen(current, over)
                self.journal(FileDeleted(path=path))

    def _check_write(self, path: str, digest: str, size: int, over: int | None) -> None:
        if not (current := self.record.files.get(path)):
            self._check_room_for(path)
        elif current.digest == digest:
            return
        else:
            self._check_seen(current, over)
        if self.record.bytes_written + size > MAX_WRITTEN_BYTES:
            raise Mistake(f"a run can write {MAX_WRITTEN_BYTES >> 20:,} MB in all")

    def _add_version(self, path: str, digest: str, size: int) -> File:
        if (current := self.record.files.get(path)) and current.digest == digest:
            return current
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
        if path in self.refused:
            raise Mistake(f"{path} was not changed: the user refused that earlier in the run")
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


@dataclass(frozen=True)
class NestedWorkspace(Workspace):
    """The workspace of a team inside another team: the outer task's, within both agents' grants."""

    outer: Workspace
    outer_loop: asyncio.AbstractEventLoop
    """A blocking node of a user's graph runs the inner team on a loop of its own."""

    def _latest(self) -> Mapping[str, File]:
        return self.outer.files()

    async def _put(self, path: str, content: bytes, over: int | None) -> File:
        file = await self._outside(self.outer.write(path, content, over=self._base(path, over)))
        if file.version != self._base(path, over):
            own = file.model_copy(update={"author": self.task.agent, "task": self.task.id})
            self.journal(FileWritten(file=own))
        return file

    async def _remove(self, path: str, over: int | None) -> None:
        await self._outside(self.outer.delete(path, over=self._base(path, over)))
        self.journal(FileDeleted(path=path))

    def _base(self, path: str, over: int | None) -> int:
        """Conflicts go by what the inner task has seen, since all of them share the outer one."""
        return self.task.files_seen.get(path, 0) if over is None else over

    async def _outside(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.outer_loop))


def refused_paths(refusals: Iterable[Question]) -> set[str]:
    """The files that these refused calls would have written."""
    paths = set()
    for refused in refusals:
        if refused.tool in ("write_file", "edit_file"):
            with suppress(Mistake):
                paths.add(workspace_path(str((refused.arguments or {}).get("path", ""))))
    return paths


def _listed(folders: Sequence[str]) -> str:
    return ", ".join(f"{folder}/" for folder in dict.fromkeys(folders)) or "(no folder)"
