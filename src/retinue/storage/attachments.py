"""Files on their way into a workspace, and out of it."""

import shutil
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from retinue.core.errors import InputError, Mistake, StoreError, choices
from retinue.core.events import Event, FileWritten, RunStarted
from retinue.core.files import File, workspace_path
from retinue.core.limits import MAX_ATTACHMENT_BYTES
from retinue.storage.blobs import Blobs


def check_attachments(files: Iterable[str | PathLike[str]]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for file in files:
        path = Path(file).expanduser()
        if not path.is_file():
            problem = "it is a folder" if path.is_dir() else "there is no such file"
            raise InputError(f"Cannot attach {path}: {problem}.")
        if path.stat().st_size > MAX_ATTACHMENT_BYTES:
            raise InputError(f"Cannot attach {path}: it is over {MAX_ATTACHMENT_BYTES >> 30} GB.")
        try:
            name = workspace_path(path.name)
            path.open("rb").close()
        except (Mistake, OSError) as error:
            raise InputError(f"Cannot attach {path}: {error}.") from None
        if not named.setdefault(name, path).samefile(path):
            raise InputError(f"Two attached files are named {path.name}. Rename one of them.")
    return named


def keep(files: Iterable[str | PathLike[str]], blobs: Blobs) -> list[File]:
    """Put the contents of all these files into the store or, if one is unfit, of none."""
    contents = {name: blobs.put(source) for name, source in check_attachments(files).items()}
    return [File(path=name, size=size, digest=digest) for name, (digest, size) in contents.items()]


def attach(attached: Sequence[File], earlier: Sequence[File]) -> list[File]:
    """A new run's workspace: what its thread left, with the attached files over it."""
    files = {file.path: file for file in earlier}
    for file in attached:
        version = files[file.path].version + 1 if file.path in files else 1
        files[file.path] = file.model_copy(update={"version": version})
    return list(files.values())


def find_file(journal: Sequence[Event], path: str, version: int | None) -> File:
    files = [file for event in journal if isinstance(event, RunStarted) for file in event.files]
    files += [event.file for event in journal if isinstance(event, FileWritten)]
    versions = {file.version: file for file in files if file.path == path}
    if not versions:
        raise InputError(f"The run has no file {path!r}. {choices(path, {f.path for f in files})}")
    if version is not None and version not in versions:
        raise InputError(f"The run has versions {min(versions)} to {max(versions)} of {path}.")
    return versions[version or max(versions)]


def save(files: Iterable[File], blobs: Blobs, folder: Path) -> list[Path]:
    saved = []
    for file in files:
        target = folder / workspace_path(file.path)
        try:
            if not target.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"Cannot save {target}: a link leads out of {folder}.")
            target.parent.mkdir(parents=True, exist_ok=True)
            saved.append(shutil.copyfile(blobs.path(file.digest), target))
        except OSError as error:
            raise StoreError(f"Cannot save {target}: {error}") from error
    return saved
