"""Keeping a session's folder and the workspace in step."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from retinue.core.errors import Mistake
from retinue.core.files import within, workspace_path
from retinue.core.python import Python
from retinue.core.text import clip, storable
from retinue.toolkit.python.folders import Folder, Stamp
from retinue.toolkit.workspace import Workspace

_MOST_NAMED = 20
_NO_VERSION = 0


@dataclass
class Changes:
    written: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        kinds = {
            "Wrote": self.written,
            "Deleted": self.deleted,
            "Not saved": self.refused,
            "Not saved, as only plain files are": self.skipped,
            "Not available to the code": self.missing,
        }
        return [f"[{kind}: {_some(items)}]" for kind, items in kinds.items() if items]


class Mirror:
    def __init__(self, folder: Folder, limits: Python, do: Callable[..., Awaitable[Any]]) -> None:
        """`do` runs blocking work, and keeps the folder open until that is over."""
        self._folder, self._limits, self._do = folder, limits, do
        self._stamps: dict[str, Stamp | None] = {}
        self._versions: dict[str, int] = {}
        """The version that each copy builds on."""

    async def copy_in(self, workspace: Workspace, changes: Changes) -> None:
        files = workspace.files()
        gone = self._versions.keys() - files.keys()
        stale = {
            path: await workspace.content_of(file)
            for path, file in files.items()
            if self._versions.get(path) != file.version
        }

        def copy() -> None:
            for path in [*gone, *stale]:
                self._folder.remove(path)
                self._stamps.pop(path, None)
                self._versions.pop(path, None)
            for path, content in stale.items():
                try:
                    self._stamps[path] = self._folder.put(path, content)
                    self._versions[path] = files[path].version
                except OSError as error:
                    changes.missing.append(f"{path} ({error.strerror})")

        if gone or stale:
            await self._do(copy)

    async def bring_back(self, workspace: Workspace, changes: Changes) -> None:
        try:
            found = await self._do(self._folder.scan)
        except OverflowError as error:
            changes.refused.append(f"any file, since {error}")
            return
        before, self._stamps = self._stamps, found
        unknown = [path for path, stamp in found.items() if stamp is None]
        changes.skipped += [path for path in sorted(unknown) if before.get(path, True) is not None]
        for path in sorted(before.keys() & self._versions.keys() - found.keys()):
            if not within(path, unknown) and not self._folder.ignores(path):
                await self._delete(path, workspace, changes)
        room: int = self._limits.disk  # sparse files and hard links take none of the folder's
        for path, stamp in sorted(found.items()):
            if stamp and stamp != before.get(path):
                try:
                    if stamp.size > min(room, self._limits.file_size):
                        raise Mistake("it is over the limit on what code may write")
                    room -= stamp.size
                    await self._write(path, stamp.size, workspace, changes)
                except (Mistake, OSError) as error:
                    self._refuse(path, error, changes)

    async def _write(self, path: str, size: int, workspace: Workspace, changes: Changes) -> None:
        if workspace_path(path) != path:
            raise Mistake("give it a plainer name")
        content = await self._do(self._folder.read, path, size)
        base = self._versions.get(path, _NO_VERSION)
        file = await workspace.write(path, content, over=base)
        self._versions[path] = file.version
        if file.version != base:
            changes.written.append(f"{path} ({file.size:,} bytes)")

    async def _delete(self, path: str, workspace: Workspace, changes: Changes) -> None:
        try:
            await workspace.delete(path, over=self._versions.pop(path))
            changes.deleted.append(path)
        except Mistake as error:
            self._refuse(path, error, changes)

    def _refuse(self, path: str, why: Exception, changes: Changes) -> None:
        changes.refused.append(str(why) if path in str(why).split() else f"{path}: {why}")
        if path in self._versions:
            self._versions[path] = _NO_VERSION  # so the next call gets the workspace's again


def _some(items: list[str]) -> str:
    named = "; ".join(clip(storable(item), 300) for item in items[:_MOST_NAMED])
    return named if len(items) <= _MOST_NAMED else f"{named}; {len(items) - _MOST_NAMED:,} more"
