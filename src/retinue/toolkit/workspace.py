"""A run's files, as one task may see and change them."""

import asyncio
import hashlib
from collections.abc import Callable, Container, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from retinue.core.errors import Mistake, choices
from retinue.core.events import Event, FileDeleted, FileRead, FileWritten
from retinue.core.file_table import FileTable, folders_of
from retinue.core.files import MAX_FILES, MAX_WRITTEN_BYTES, File, within, workspace_path
from retinue.core.record import RunRecord
from retinue.core.run import Question
from retinue.core.secrets import PLACEHOLDER, PLACEHOLDER_ADVICE
from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread
from retinue.toolkit.merging import MAX_MERGED_BYTES, CannotMerge, merged

T = TypeVar("T")

_CHANGED_BY = {
    "write_file": ("path",),
    "edit_file": ("path",),
    "delete_file": ("path",),
    "move_file": ("path", "to"),
}
"""For each tool that changes files, the arguments that name them."""
_NO_VERSION = 0


class Contents(Protocol):
    async def fetch(self, digest: str) -> Path: ...
    def path(self, digest: str) -> Path: ...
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

    @property
    def table(self) -> FileTable:
        """All the files, whatever the grants."""
        return self.record.files

    def may_read(self, path: str) -> bool:
        return within(path, self.reads) or within(path, self.writes)

    def files(self) -> dict[str, File]:
        """The latest version of each file that the task may read."""
        return {path: file for path, file in self.table.data.items() if self.may_read(path)}

    def paths(self) -> Mapping[str, Path]:
        """Where the bytes of each of those now lie. Only what is looked up costs any time."""
        return _ContentPaths(self.table.snapshot(), self.may_read, self.contents)

    def find(self, written: str) -> File:
        path = workspace_path(written)
        if not within(path, [*self.reads, *self.writes]):
            raise Mistake(f"you may read only in: {_listed([*self.reads, *self.writes])}")
        if self.may_read(path) and (file := self.table.get(path)):
            return file
        if self.may_read(path) and self.table.is_folder(path):
            raise Mistake(f"{path} is a folder. List its files, and name one of them")
        raise Mistake(f"there is no file {path!r}. {choices(path, self.files())}")

    def last_seen(self, path: str) -> File | None:
        """The version that the task has last read or written."""
        return self.table.version(path, self.task.files_seen.get(path))

    async def content_of(self, file: File) -> Path:
        """Where its bytes lie, to be read and never changed."""
        return await self.contents.fetch(file.digest)

    def mark_seen(self, file: File) -> None:
        if self.task.files_seen.get(file.path) != file.version:
            self.journal(FileRead(path=file.path, version=file.version))

    async def write(
        self,
        written: str,
        content: bytes,
        *,
        over: int | None = None,
        executable: bool | None = None,
    ) -> File:
        """Add a version. `over` is the version that it builds on; by default, the last one seen.

        If others have changed other lines since, a second version merges both changes. The first
        is the one that is returned and counts as seen, so the writer's next change is merged too.
        By default a file keeps its mode, and a new one is executable if it starts with `#!`.
        """
        path = self._writable(written)
        if PLACEHOLDER.encode() in content:
            raise Mistake(f"{path} was not written, since it {PLACEHOLDER_ADVICE}")
        file = await self._put(path, content, over, executable)
        self.mark_seen(file)
        return file

    async def delete(self, written: str, *, over: int | None = None) -> None:
        """Its earlier versions stay in the store."""
        await self._remove(self._writable(written), over)

    async def move(self, written: str, to: str) -> File:
        """Give a file a path that is free. The task must be allowed to write at both."""
        path, target = self._writable(written), self._writable(to)
        was_seen = self.find(path) == self.last_seen(path)
        moved = await self._move(path, target)
        # Having moved a file is not having read it.
        self.journal(FileRead(path=target, version=moved.version if was_seen else _NO_VERSION))
        return moved

    async def _put(
        self, path: str, content: bytes, over: int | None, executable: bool | None
    ) -> File:
        digest = await in_thread(lambda: hashlib.sha256(content).hexdigest())
        base = self._base(path, over)
        while True:  # until no other writer has come between the merge and the write
            current, versions = self.table.get(path), [content]
            mode = content.startswith(b"#!") if executable is None else executable
            was = self.table.version(path, base)
            if current and executable in (None, was and was.executable):  # the writer left it alone
                mode = current.executable
            if current and (current.digest, current.executable) == (digest, mode):
                versions = []
            elif current and current.version != base:
                versions.append(await self._merged(current, base, content))
            # Checked first too, so that the store keeps no content that no journal points to.
            self._check_room(path, sum(map(len, versions)))
            stored = [await in_thread(self.contents.put, each) for each in versions]
            async with self.exclusive():
                if self.table.get(path) == current:
                    self._check_room(path, sum(map(len, versions)))
                    folder = current.folder if current else None
                    added = [
                        self._add(
                            File(path=path, digest=d, size=size, executable=mode, folder=folder)
                        )
                        for d, size in stored
                    ]
                    return added[0] if added else self.table[path]

    async def _merged(self, current: File, base: int, content: bytes) -> bytes:
        if not (original := self.table.version(current.path, base)):
            raise _conflict(current)
        if max(original.size, current.size, len(content)) > MAX_MERGED_BYTES:
            raise _conflict(current, "It is too large for changes to be merged.")
        before, theirs = await self.content_of(original), await self.content_of(current)
        try:
            return await in_thread(
                lambda: merged(before.read_bytes(), content, theirs.read_bytes())
            )
        except CannotMerge as why:
            raise _conflict(current, str(why)) from None

    async def _move(self, path: str, target: str) -> File:
        async with self.exclusive():
            file = self.find(path)
            if target in self.table:
                raise Mistake(f"{target} exists already. Delete it first, or pick another path")
            self._check_room(target, file.size)
            content = file.model_dump(include={"size", "digest", "executable"})
            moved = self._add(File(path=target, **content))
            self.journal(FileDeleted(path=path))
            return moved

    async def _remove(self, path: str, over: int | None) -> None:
        async with self.exclusive():
            if current := self.record.files.get(path):
                if current.version != self._base(path, over):
                    raise _conflict(current)
                self.journal(FileDeleted(path=path))

    def _base(self, path: str, over: int | None) -> int:
        return self.task.files_seen.get(path, _NO_VERSION) if over is None else over

    def _add(self, file: File) -> File:
        """Journal it as the next version at its path, and as this task's."""
        version = self.record.last_versions.get(file.path, _NO_VERSION) + 1
        own = self._as_own(file).model_copy(update={"version": version})
        self.journal(FileWritten(file=own))
        return own

    def _as_own(self, file: File) -> File:
        return file.model_copy(update={"author": self.task.agent, "task": self.task.id})

    def _writable(self, written: str) -> str:
        path = workspace_path(written)
        if not path:
            raise Mistake("give the path of a file")
        if not within(path, self.writes):
            raise Mistake(f"{path} was not written: you may write only in: {_listed(self.writes)}")
        if ".git" in path.casefold().split("/"):
            raise Mistake(f"{path} was not written: .git is no part of the workspace")
        if path in self.refused:
            raise Mistake(f"{path} was not changed: the user refused that earlier in the run")
        return path

    def _check_room(self, path: str, size: int) -> None:
        files = self.table
        if size and self.record.bytes_written + size > MAX_WRITTEN_BYTES:
            raise Mistake(f"a run can write {MAX_WRITTEN_BYTES >> 20:,} MB in all")
        if path in files:
            return
        if len(files) >= MAX_FILES:
            raise Mistake(f"a workspace can have {MAX_FILES:,} files")
        if files.is_folder(path):
            raise Mistake(f"{path} is a folder")
        if clash := [folder for folder in folders_of(path) if folder in files]:
            raise Mistake(f"{clash[0]} is a file, so it cannot be a folder too")


@dataclass(frozen=True)
class NestedWorkspace(Workspace):
    """The workspace of a team inside another team: the outer task's, within both agents' grants."""

    outer: Workspace
    outer_loop: asyncio.AbstractEventLoop
    """A blocking node of a user's graph runs the inner team on a loop of its own."""

    @property
    def table(self) -> FileTable:
        return self.outer.table

    def may_read(self, path: str) -> bool:
        return super().may_read(path) and self.outer.may_read(path)

    async def _put(
        self, path: str, content: bytes, over: int | None, executable: bool | None
    ) -> File:
        # Conflicts go by what the inner task has seen, since all of them share the outer one.
        base = self._base(path, over)
        file = await self._outside(
            self.outer.write(path, content, over=base, executable=executable)
        )
        if file.version != base:
            self.journal(FileWritten(file=self._as_own(file)))
        return file

    async def _move(self, path: str, target: str) -> File:
        moved = await self._outside(self.outer.move(path, target))
        self.journal(FileWritten(file=self._as_own(moved)))
        self.journal(FileDeleted(path=path))
        return moved

    async def _remove(self, path: str, over: int | None) -> None:
        await self._outside(self.outer.delete(path, over=self._base(path, over)))
        self.journal(FileDeleted(path=path))

    async def _outside(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.outer_loop))


class _ContentPaths(Mapping[str, Path]):
    def __init__(
        self, files: Mapping[str, File], may_read: Callable[[str], bool], contents: Contents
    ) -> None:
        self._files, self._may_read, self._contents = files, may_read, contents

    def __getitem__(self, path: str) -> Path:
        file = self._files[path]
        if not self._may_read(path):
            raise KeyError(path)
        return self._contents.path(file.digest)

    def __iter__(self) -> Iterator[str]:
        return filter(self._may_read, self._files)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain dict, and holds nothing of the run."""
        return dict, (dict(self),)


def refused_paths(refusals: Iterable[Question]) -> set[str]:
    """The files that these refused calls would have changed."""
    paths = set()
    for refused in refusals:
        for argument in _CHANGED_BY.get(refused.tool or "", ()):
            with suppress(Mistake):
                paths.add(workspace_path(str((refused.arguments or {}).get(argument, ""))))
    return paths


def _conflict(current: File, why: str = "") -> Mistake:
    author = f"{current.author} (task {current.task})" if current.author else "the user"
    return Mistake(
        f"conflict: {current.path} is at version {current.version}, by {author}, which you have "
        f"not seen. {why}{' ' if why else ''}Nothing was written. Read it, then try again."
    )


def _listed(folders: Sequence[str]) -> str:
    return ", ".join(f"{folder}/" for folder in dict.fromkeys(folders)) or "(no folder)"
