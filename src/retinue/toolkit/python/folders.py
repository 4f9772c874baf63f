"""A session's working folder, seen from outside. Everything here blocks."""

import os
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from retinue.core.file_table import folders_of
from retinue.core.files import MAX_FILES
from retinue.core.ignoring import is_never_kept

if TYPE_CHECKING:
    from retinue.toolkit.python.watching import Watcher

_MOST_ENTRIES = 3 * MAX_FILES
_LONGEST_PATH = 600


class Stamp(NamedTuple):
    """Changes whenever a file does."""

    size: int
    inode: int
    modified: int
    executable: bool
    has_other_names: bool

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        executable = bool(status.st_mode & stat.S_IXUSR)
        return cls(
            status.st_size, status.st_ino, status.st_mtime_ns, executable, status.st_nlink > 1
        )


class Folder:
    """For code that can make only plain files, and only while a call lasts."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def touched(self) -> set[str] | None:
        """The paths that may have changed since the last scan, a folder's with a slash.

        None if any may have.
        """
        return None

    def scan(self, paths: Iterable[str] | None) -> dict[str, Stamp | None]:
        """The files at or below these paths, or everywhere.

        A link, a special file or a folder that cannot be read has None.
        """
        found: dict[str, Stamp | None] = {}
        folders, entries = [""] if paths is None else [], 0

        def note(path: str, status: os.stat_result) -> None:
            if is_never_kept(path.rpartition("/")[2]):
                return
            if stat.S_ISDIR(status.st_mode) and len(path) <= _LONGEST_PATH:
                folders.append(f"{path}/")
            else:
                found[path] = Stamp.of(status) if stat.S_ISREG(status.st_mode) else None

        for path in {path.removesuffix("/") for path in paths or ()}:
            with suppress(FileNotFoundError, NotADirectoryError):
                try:
                    note(path, self._status(path))
                except PermissionError:
                    found[path] = None
        while folders:
            folder = folders.pop()
            try:
                for name, status in self._list(folder):
                    if (entries := entries + 1) > _MOST_ENTRIES:
                        raise OverflowError(f"there are over {_MOST_ENTRIES:,} files and folders")
                    note(f"{folder}{name}", status)
            except OSError:
                found[folder.rstrip("/")] = None
        return found

    def read(self, path: str, size: int) -> bytes:
        with self._open(path) as file:
            return file.read(size)

    def put(self, path: str, content: Path, executable: bool) -> Stamp:
        with suppress(OSError):
            self._unlink(path, is_folder=False)
        try:
            with content.open("rb") as source, self._create(path) as file:
                shutil.copyfileobj(source, file)
                file.flush()
                if executable and os.chmod in os.supports_fd:
                    os.chmod(file.fileno(), 0o755)  # noqa: PTH101
                if os.utime in os.supports_fd:
                    # File times are coarse, so an edit made at once would leave the same stamp.
                    os.utime(file.fileno(), (time.time() - 1,) * 2)
                return Stamp.of(os.fstat(file.fileno()))
        except OSError:
            self.remove(path)
            raise

    def remove(self, path: str) -> None:
        """With the folders that it leaves empty, since a file may take the place of one."""
        with suppress(OSError):
            self._unlink(path, is_folder=False)
            for folder in reversed(folders_of(path)):
                self._unlink(folder, is_folder=True)

    def _unlink(self, path: str, is_folder: bool) -> None:
        (Path.rmdir if is_folder else Path.unlink)(self._root / path)

    def _status(self, path: str) -> os.stat_result:
        return (self._root / path).lstat()

    def _list(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        return ((path.name, path.lstat()) for path in (self._root / folder).iterdir())

    def _open(self, path: str) -> BinaryIO:
        return (self._root / path).open("rb")

    def _create(self, path: str) -> BinaryIO:
        (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        return (self._root / path).open("xb")


class GuardedFolder(Folder):
    """For code that may swap any name for a link at any moment.

    Each step of a path is opened from the one before, and none may be a link.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._owner = os.fstat(descriptor)
        self._watcher: Watcher | None = None
        if sys.platform == "linux":
            from retinue.toolkit.python import watching

            self._watcher = watching.Watcher()

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()

    def touched(self) -> set[str] | None:
        return self._watcher.touched() if self._watcher else None

    def _unlink(self, path: str, is_folder: bool) -> None:
        folder, _, name = path.rpartition("/")
        with self._enter(folder) as parent:
            (os.rmdir if is_folder else os.unlink)(name, dir_fd=parent)

    def _status(self, path: str) -> os.stat_result:
        folder, _, name = path.rpartition("/")
        with self._enter(folder) as parent:
            return os.stat(name, dir_fd=parent, follow_symlinks=False)

    def _list(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        with self._enter(folder) as descriptor, os.scandir(descriptor) as entries:
            if self._watcher:  # before the first entry is read, so that no change falls between
                self._watcher.watch(folder, descriptor)
            for entry in entries:
                with suppress(FileNotFoundError):
                    yield entry.name, entry.stat(follow_symlinks=False)

    def _open(self, path: str) -> BinaryIO:
        folder, _, name = path.rpartition("/")
        with self._enter(folder) as parent:  # without O_NONBLOCK, opening a pipe would hang
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError("it is not a plain file")
        return os.fdopen(descriptor, "rb")

    def _create(self, path: str) -> BinaryIO:
        folder, _, name = path.rpartition("/")
        with self._enter(folder, making=True) as parent:
            descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent)
        self._hand_over(descriptor)
        return os.fdopen(descriptor, "wb")

    @contextmanager
    def _enter(self, folder: str, making: bool = False) -> Iterator[int]:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        current = os.open(".", flags, dir_fd=self._descriptor)
        try:
            for name in filter(None, folder.split("/")):
                if making:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=current)
                parent, current = current, os.open(name, flags, dir_fd=current)
                os.close(parent)
                if making:
                    self._hand_over(current)
            yield current
        finally:
            os.close(current)

    def _hand_over(self, descriptor: int) -> None:
        if self._owner.st_uid != os.geteuid():
            os.fchown(descriptor, self._owner.st_uid, self._owner.st_gid)
