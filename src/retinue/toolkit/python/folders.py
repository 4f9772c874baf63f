"""A session's working folder, seen from outside. Everything here blocks."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from retinue.core.files import MAX_FILES

_SKIPPED = frozenset({"__pycache__", ".pytest_cache"})
_MOST_ENTRIES = 3 * MAX_FILES
_LONGEST_PATH = 600


class Stamp(NamedTuple):
    """Changes whenever a file does."""

    size: int
    inode: int
    modified: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_size, status.st_ino, status.st_mtime_ns)


class Folder:
    """For code that can make only plain files, and only while a call lasts."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def ignores(self, path: str) -> bool:
        return not _SKIPPED.isdisjoint(path.split("/"))

    def scan(self) -> dict[str, Stamp | None]:
        """Every file, with None for a link, a special file or a folder that cannot be read."""
        found: dict[str, Stamp | None] = {}
        folders, entries = [""], 0
        while folders:
            folder = folders.pop()
            try:
                for name, status in self._list(folder):
                    path, entries = f"{folder}{name}", entries + 1
                    if entries > _MOST_ENTRIES:
                        raise OverflowError(f"there are over {_MOST_ENTRIES:,} files and folders")
                    if not stat.S_ISDIR(status.st_mode) or len(path) > _LONGEST_PATH:
                        found[path] = Stamp.of(status) if stat.S_ISREG(status.st_mode) else None
                    elif not self.ignores(name):
                        folders.append(f"{path}/")
            except OSError:
                found[folder.rstrip("/")] = None
        return found

    def read(self, path: str, size: int) -> bytes:
        with self._open(path) as file:
            return file.read(size)

    def put(self, path: str, content: Path) -> Stamp:
        self.remove(path)
        try:
            with content.open("rb") as source, self._create(path) as file:
                shutil.copyfileobj(source, file)
                file.flush()
                if os.utime in os.supports_fd:
                    # File times are coarse, so an edit made at once would leave the same stamp.
                    os.utime(file.fileno(), (time.time() - 1,) * 2)
                return Stamp.of(os.fstat(file.fileno()))
        except OSError:
            self.remove(path)
            raise

    def remove(self, path: str) -> None:
        with suppress(OSError):
            (self._root / path).unlink()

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

    def remove(self, path: str) -> None:
        folder, _, name = path.rpartition("/")
        with suppress(OSError), self._enter(folder) as parent:
            os.unlink(name, dir_fd=parent)

    def _list(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        with self._enter(folder) as descriptor, os.scandir(descriptor) as entries:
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
