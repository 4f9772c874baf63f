"""Finding the files that a user attaches, by themselves or as the contents of a folder."""

import hashlib
import logging
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from retinue.core.errors import InputError, Mistake
from retinue.core.file_table import folders_of
from retinue.core.files import MAX_FILES, File, workspace_path
from retinue.core.ignoring import MAX_GITIGNORE_BYTES, GitIgnores, holds_secrets, is_never_kept
from retinue.core.limits import MAX_ATTACHMENT_BYTES
from retinue.core.private_files import is_part_of_a_store
from retinue.core.text import some_of, storable

logger = logging.getLogger("retinue")

_MOST_LOOKED_AT = 20 * MAX_FILES
_ANY_NAME = "\N{OBJECT REPLACEMENT CHARACTER}"
_ADVICE = "Attach a smaller folder, or name what is not needed in its .gitignore."


class Attachment(NamedTuple):
    source: Path
    spelled: str
    """The file's path from the attached folder, as the user's disk spells it."""
    status: os.stat_result
    folder: str | None = None
    link: str | None = None

    @property
    def executable(self) -> bool:
        return bool(self.status.st_mode & stat.S_IXUSR)

    def as_file(self, path: str, digest: str, size: int) -> File:
        spelled = None if self.spelled == path else self.spelled
        return File(
            path=path,
            size=size,
            digest=digest,
            executable=self.executable,
            folder=self.folder,
            link=self.link,
            spelled=spelled,
        )


def gather(given: Iterable[str | PathLike[str]]) -> dict[str, Attachment]:
    """Find the files to attach, by their paths in the workspace. Blocks, and copies nothing."""
    found: dict[str, Attachment] = {}
    too_many = InputError(f"A run can be given {MAX_FILES:,} files. {_ADVICE}")
    if len(given := [*islice(given, MAX_FILES + 1)]) > MAX_FILES:
        raise too_many
    for each in given:
        if not os.fspath(each):
            raise InputError("Cannot attach an empty path. For the current folder, give a dot.")
        path = Path(each).expanduser()
        for file in _Folder(path).files() if path.is_dir() else [_lone_file(path)]:
            first = found.setdefault(workspace_path(file.spelled), file)
            if first is not file and not first.source.samefile(file.source):
                raise InputError(
                    f"Two attached files are named {file.spelled}. Rename one of them, or attach "
                    "a folder that holds both."
                )
            if len(found) > MAX_FILES:
                raise too_many
    check_no_clash(found)
    return found


def check_no_clash(paths: Iterable[str]) -> None:
    paths = {*paths}
    if clash := paths & {folder for path in paths for folder in folders_of(path)}:
        raise InputError(f"{min(clash)} would be both a file and a folder. Rename one of them.")


def folder_id(name: bytes) -> str:
    """Make a folder's id. It is short, since each file's row holds it, and gives no path away."""
    return hashlib.sha256(name).hexdigest()[:12]


def _lone_file(path: Path) -> Attachment:
    if not path.is_file():
        raise InputError(f"Cannot attach {path}: there is no such file.")
    if path.stat().st_size > MAX_ATTACHMENT_BYTES:
        raise InputError(f"Cannot attach {path}: it is over {MAX_ATTACHMENT_BYTES >> 30} GB.")
    try:
        workspace_path(path.name)
    except Mistake as error:
        raise InputError(f"Cannot attach {path}: {error}.") from None
    return Attachment(path, path.name, path.stat())


class _Folder:
    def __init__(self, root: Path) -> None:
        self._given, self._root, self._ignores = root, root.resolve(), _ignores_in(root)
        self._id = folder_id(os.fsencode(self._root))
        self._is_ignored_above = _ignored_by_its_repository(self._root)
        self._links: list[str] = []
        self._passed_over: list[str] = []

    def files(self) -> list[Attachment]:
        found, size = dict[str, Attachment](), 0
        for file in self._walk():
            found[file.spelled], size = file, size + file.status.st_size
            if len(found) > MAX_FILES or size > MAX_ATTACHMENT_BYTES:
                limit = f"{MAX_FILES:,} files and {MAX_ATTACHMENT_BYTES >> 30} GB"
                raise InputError(
                    f"Cannot attach {self._given}: a folder can have {limit}. {_ADVICE}"
                )
        # A link counts only if it leads to a file that is attached anyway, and so never to `.env`.
        by_source = {os.fspath(file.source): file for file in found.values()} if self._links else {}
        for link in self._links:
            if target := by_source.get(os.path.realpath(self._root / link)):
                found[link] = target._replace(
                    spelled=link,
                    link=storable(os.readlink(self._root / link)),  # noqa: PTH115
                )
            else:
                self._passed_over.append(f"{link} (a link to no attached file)")
        if self._passed_over:
            logger.warning("Not attached from %s: %s", self._given, some_of(self._passed_over))
        if not found:
            raise InputError(f"Cannot attach {self._given}: it is empty, or all of it is ignored.")
        return [found[path] for path in sorted(found)]

    def _walk(self) -> Iterator[Attachment]:
        waiting, looked_at = [""], 0
        while waiting:
            for path, entry in self._entries(waiting.pop()):
                if (looked_at := looked_at + 1) > _MOST_LOOKED_AT:
                    too_many = f"it holds over {_MOST_LOOKED_AT:,} files and folders"
                    raise InputError(f"Cannot attach {self._given}: {too_many}. {_ADVICE}")
                is_folder = entry.is_dir(follow_symlinks=False)
                if is_never_kept(entry.name) or holds_secrets(entry.name):
                    continue
                as_git_has_it = f"{path}/" if is_folder else path
                if is_part_of_a_store(entry.path) or self._ignores.name(as_git_has_it):
                    continue
                if self._is_ignored_above(as_git_has_it):
                    self._passed_over.append(f"{storable(path)} (its repository ignores it)")
                elif not _can_be_named(path):
                    self._passed_over.append(f"{path!a} (a workspace cannot have that name)")
                elif is_folder:
                    waiting += [] if _is_an_environment(Path(entry)) else [f"{path}/"]
                elif entry.is_symlink():
                    self._links.append(path)
                elif entry.is_file():
                    yield Attachment(Path(entry), path, entry.stat(), self._id)

    def _entries(self, folder: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        try:
            with os.scandir(self._root / folder) as entries:
                yield from ((folder + entry.name, entry) for entry in entries)
        except OSError as error:
            raise InputError(
                f"Cannot attach {self._given / folder}: {error.strerror}. {_ADVICE}"
            ) from None


def _ignores_in(root: Path) -> GitIgnores:
    return GitIgnores(lambda path: _rules_at(root / path))


def _ignored_by_its_repository(root: Path) -> Callable[[str], bool]:
    """Make a test of paths by git's rules from outside the folder, and any that undo them."""
    top = next((each for each in (root, *root.parents) if os.path.lexists(each / ".git")), root)

    def read(path: str) -> bytes:
        rules = []
        for file in [".git/info/exclude", path] if path == ".gitignore" else [path]:
            with suppress(OSError):
                rules.append(_rules_at(top / file))
        if not rules:
            raise FileNotFoundError(path)
        return b"\n".join(rules)

    ignores, way = GitIgnores(read), "".join(f"{part}/" for part in root.relative_to(top).parts)
    has_none = not (way or os.path.lexists(top / ".git/info/exclude"))
    # Whoever attaches a folder that is ignored as a whole means what is in it.
    if has_none or (way and ignores.name(way + _ANY_NAME)):
        return lambda _: False
    return lambda path: ignores.name(way + path)


def _rules_at(file: Path) -> bytes:
    if not stat.S_ISREG(file.lstat().st_mode):
        raise FileNotFoundError(file)
    with file.open("rb") as rules:
        return rules.read(MAX_GITIGNORE_BYTES)


def _can_be_named(path: str) -> bool:
    try:
        return storable(path) == path and bool(workspace_path(path))
    except Mistake:
        return False


def _is_an_environment(folder: Path) -> bool:
    return any(map(os.path.exists, (folder / "pyvenv.cfg", folder / "conda-meta")))
