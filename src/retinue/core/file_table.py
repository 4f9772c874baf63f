"""A run's files by path, kept so that no question about one file goes over all of them."""

from collections import Counter, UserDict
from collections.abc import Iterable, Iterator, Mapping

from retinue.core.files import File

GUIDE = "AGENTS.md"


class FileTable(UserDict[str, File]):
    """The latest version of each file. It also knows the folders, and what each path once held."""

    def __init__(self, files: Iterable[File] = ()) -> None:
        super().__init__()
        self.changes: list[str] = []
        """The path of each write and each deletion, in order."""
        self.guides: dict[str, None] = {}
        """The paths of the files that hold a project's instructions for agents."""
        self._history: dict[str, list[tuple[int, File | None]]] = {}
        self._files_under: Counter[str] = Counter()
        for file in files:
            self[file.path] = file

    def __setitem__(self, path: str, file: File) -> None:
        if path not in self.data:
            self._files_under.update(folders_of(path))
        self.data[path] = file
        if path.rpartition("/")[2] == GUIDE:
            self.guides[path] = None
        self._note(path, file)

    def __delitem__(self, path: str) -> None:
        del self.data[path]
        self.guides.pop(path, None)
        self._files_under.subtract(folders_of(path))
        self._note(path, None)

    def is_folder(self, path: str) -> bool:
        return self._files_under[path] > 0

    def version(self, path: str, number: int | None) -> File | None:
        """Return the file's version with that number, if this run has had it."""
        versions = (file for _, file in reversed(self._history.get(path, ())) if file)
        return next((file for file in versions if file.version == number), None)

    def snapshot(self) -> Mapping[str, File]:
        """The files as they are now. Making it copies nothing, and any thread may read it."""
        return _Snapshot(self._history, len(self.changes))

    def _note(self, path: str, file: File | None) -> None:
        self._history.setdefault(path, []).append((len(self.changes), file))
        self.changes.append(path)


class _Snapshot(Mapping[str, File]):
    def __init__(self, history: dict[str, list[tuple[int, File | None]]], changes: int) -> None:
        self._history, self._changes = history, changes

    def __getitem__(self, path: str) -> File:
        earlier = (file for place, file in reversed(self._history[path]) if place < self._changes)
        if file := next(earlier, None):
            return file
        raise KeyError(path)

    def __iter__(self) -> Iterator[str]:
        return (path for path in list(self._history) if path in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def folders_of(path: str) -> list[str]:
    """The folders that lead to a file, outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]
