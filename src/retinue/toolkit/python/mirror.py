"""Keeping a session's folder and the workspace in step."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from retinue.core.errors import Mistake
from retinue.core.files import within, workspace_path
from retinue.core.ignoring import MAX_GITIGNORE_BYTES, GitIgnores, is_never_kept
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
    ignored: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        kinds = {
            "Wrote": self.written,
            "Deleted": self.deleted,
            "Not saved": self.refused,
            "Not saved, as only plain files are": self.skipped,
            "Not saved, as they are a venv's or a .gitignore names them": self.ignored,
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
        self._changes_copied = 0
        self._outdated: set[str] = set()
        """The paths that need another copy, whether or not the workspace has changed there."""
        self._ignored: set[str] = set()
        self._must_scan_all = False

    async def copy_in(self, workspace: Workspace, changes: Changes) -> None:
        table = workspace.table
        paths = {*table.changes[self._changes_copied :], *self._outdated}
        self._changes_copied, self._outdated = len(table.changes), set()
        gone = [path for path in paths if path not in table and path in self._versions]
        files = [table[path] for path in paths if path in table and workspace.may_read(path)]
        stale = {
            file: await workspace.content_of(file)
            for file in files
            if self._versions.get(file.path) != file.version
        }

        def copy() -> None:
            for path in gone:
                self._folder.remove(path)
            for path in [*gone, *(file.path for file in stale)]:
                self._stamps.pop(path, None)
                self._versions.pop(path, None)
            for file, content in stale.items():
                try:
                    self._stamps[file.path] = self._folder.put(file.path, content, file.executable)
                    self._versions[file.path] = file.version
                except OSError as error:
                    self._outdated.add(file.path)
                    changes.missing.append(f"{file.path} ({error.strerror})")

        if gone or stale:
            await self._do(copy)

    def _look(self) -> tuple[dict[str, Stamp | None], dict[str, Stamp | None], set[str]]:
        """The stamps before and now where something may have changed, and what git would ignore."""
        touched = self._folder.touched()
        touched, self._must_scan_all = None if self._must_scan_all else touched, True
        found = self._folder.scan(touched)
        if touched is not None and _affect_others(touched, found):
            touched, found = None, self._folder.scan(None)
        self._must_scan_all = False
        known: Iterable[str] = self._stamps
        if touched is not None:
            named = {path.removesuffix("/") for path in touched}
            folders = tuple(p for p in touched if p.endswith("/") and not _is_never_kept(p))
            below = [path for path in self._stamps if path.startswith(folders)] if folders else []
            known = [path for path in (*named, *below, *found) if path in self._stamps]
        before = {path: self._stamps.pop(path) for path in {*known}}
        self._stamps |= found
        ignores = GitIgnores(self._rules_at)
        for path in [path for path in found if path in self._ignored and not ignores.name(path)]:
            self._ignored.remove(path)
            before.pop(path, None)  # so it is new
        # A file that was moved is saved wherever it is now, or its deletion would lose it.
        moved = {before[path] for path in before.keys() - found.keys() if path in self._versions}
        new = (
            path
            for path, stamp in found.items()
            if path not in self._versions and stamp != before.get(path, ()) and stamp not in moved
        )
        ignored = {path for path in new if ignores.name(path)}
        self._ignored |= ignored
        return before, found, ignored

    def _rules_at(self, path: str) -> bytes:
        """A virtual environment ignores itself, as newer Pythons have it do."""
        if "/" in path and path.removesuffix(".gitignore") + "pyvenv.cfg" in self._stamps:
            return b"*"
        return self._folder.read(path, MAX_GITIGNORE_BYTES)

    async def bring_back(self, workspace: Workspace, changes: Changes) -> None:
        try:
            before, found, ignored = await self._do(self._look)
        except OverflowError as error:
            changes.refused.append(f"any file, since {error}")
            return
        changes.ignored += sorted(ignored)
        unknown = [path for path, stamp in found.items() if stamp is None and path not in ignored]
        changes.skipped += [path for path in sorted(unknown) if before.get(path, True) is not None]
        for path in sorted(before.keys() - found.keys()):
            if path in self._versions and not (within(path, unknown) or _is_never_kept(path)):
                await self._delete(path, workspace, changes)
        room: int = self._limits.disk  # sparse files and hard links take none of the folder's
        for path, stamp in sorted(found.items()):
            if stamp and stamp != before.get(path) and path not in ignored:
                try:
                    if stamp.size > min(room, self._limits.file_size):
                        raise Mistake("it is over the limit on what code may write")
                    room -= stamp.size
                    await self._write(path, stamp, workspace, changes)
                except (Mistake, OSError) as error:
                    self._refuse(path, error, changes)

    async def _write(self, path: str, stamp: Stamp, workspace: Workspace, changes: Changes) -> None:
        if workspace_path(path) != path:
            raise Mistake("give it a plainer name")
        content = await self._do(self._folder.read, path, stamp.size)
        base = self._versions.get(path, _NO_VERSION)
        file = await workspace.write(path, content, over=base, executable=stamp.executable)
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
        self._outdated.add(path)
        if path in self._versions:
            self._versions[path] = _NO_VERSION  # so the next call gets the workspace's again


def _affect_others(touched: set[str], found: dict[str, Stamp | None]) -> bool:
    has_rules = any(path.rpartition("/")[2] == ".gitignore" for path in touched)
    return has_rules or any(stamp and stamp.has_other_names for stamp in found.values())


def _is_never_kept(path: str) -> bool:
    return any(map(is_never_kept, path.split("/")))


def _some(items: list[str]) -> str:
    named = "; ".join(clip(storable(item), 300) for item in items[:_MOST_NAMED])
    return named if len(items) <= _MOST_NAMED else f"{named}; {len(items) - _MOST_NAMED:,} more"
