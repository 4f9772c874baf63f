"""Files on their way into a workspace, and out of it."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from os import PathLike
from pathlib import Path

from retinue.core.errors import InputError, Mistake, StoreError, choices
from retinue.core.events import Event, FileWritten, RunResumed, RunStarted
from retinue.core.files import MAX_FILES, File, workspace_path
from retinue.core.limits import MAX_ATTACHMENT_BYTES
from retinue.core.record import RunRecord
from retinue.core.run import RunSummary
from retinue.core.text import some_of
from retinue.core.views import as_summary
from retinue.storage.blobs import Blobs
from retinue.storage.copier import has_a_log
from retinue.storage.snapshots import snapshots


def check_attachments(files: Iterable[str | PathLike[str]]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    if len(files := list(islice(files, MAX_FILES + 1))) > MAX_FILES:
        raise InputError(f"A run can be given {MAX_FILES:,} files. Attach fewer, or an archive.")
    for file in files:
        path = Path(file).expanduser()
        if not path.is_file():
            problem = "it is a folder" if path.is_dir() else "there is no such file"
            raise InputError(f"Cannot attach {path}: {problem}.")
        if path.stat().st_size > MAX_ATTACHMENT_BYTES:
            raise InputError(f"Cannot attach {path}: it is over {MAX_ATTACHMENT_BYTES >> 30} GB.")
        try:
            name = workspace_path(path.name)
        except Mistake as error:
            raise InputError(f"Cannot attach {path}: {error}.") from None
        if not named.setdefault(name, path).samefile(path):
            raise InputError(f"Two attached files are named {path.name}. Rename one of them.")
    return named


def keep(files: Iterable[str | PathLike[str]], blobs: Blobs) -> list[File]:
    """Put the contents of all these files into the store or, if one is unfit, of none."""
    named = check_attachments(files)
    with snapshots(named.values(), blobs.folder) as copies:
        contents = dict(zip(named, map(blobs.put, copies), strict=True))
    return [File(path=name, size=size, digest=digest) for name, (digest, size) in contents.items()]


def identify(files: Iterable[str | PathLike[str]]) -> list[File]:
    """What `keep` would return, with nothing put into the store."""
    named = check_attachments(files)
    with snapshots(named.values()) as copies:
        return [
            File(path=name, size=copy.stat().st_size, digest=_digest(copy))
            for name, copy in zip(named, copies, strict=True)
        ]


def starting_files(attached: Sequence[File], thread: Sequence[RunSummary]) -> list[File]:
    """A new run's workspace: what its thread's runs left, with the attached files over it."""
    files = _left_by(thread) if thread else {}
    for file in attached:
        version = files[file.path].version + 1 if file.path in files else 1
        files[file.path] = file.model_copy(update={"version": version})
    if attached and len(files) > MAX_FILES:
        raise InputError(f"A thread can have {MAX_FILES:,} files. Start another thread.")
    return list(files.values())


def changes_since(
    record: RunRecord, thread: Sequence[RunSummary], attached: Sequence[File] = ()
) -> tuple[list[File], list[str]]:
    """The files that are attached now or that the thread's other runs have changed, or deleted."""
    others = [run for run in thread if run.id != record.id]
    if not (others or attached):
        return [], []
    # After a crash, the stored summary lags behind the journal.
    now = _left_by([as_summary(record) if run.id == record.id else run for run in thread])
    now |= {file.path: file for file in attached}
    changed = []
    for path, file in now.items():
        if path not in record.files or record.files[path].digest != file.digest:
            # Two runs can give one number to different contents, which would hide the conflict.
            version = max(file.version, record.last_versions.get(path, 0) + 1)
            changed.append(file.model_copy(update={"version": version}))
    touched = {path for run in others for path in run.changed}
    return changed, [path for path in record.files if path in touched and path not in now]


def _left_by(thread: Sequence[RunSummary]) -> dict[str, File]:
    """The last run's files, and what the others changed while it had no way to see that."""
    last = thread[-1]
    files = {file.path: file for file in last.files}
    changes = ((time, path, run) for run in thread for path, time in run.changed.items())
    latest = {path: (time, run) for time, path, run in sorted(changes, key=lambda each: each[0])}
    authors = {run.id: run for _, run in latest.values()}
    left = {(id, file.path): file for id, run in authors.items() for file in run.files}
    for path, (time, run) in latest.items():
        file, known = left.get((run.id, path)), files.get(path)
        if file and (time > last.started or not known or file.version > known.version):
            files[path] = file
        elif time > last.started:
            files.pop(path, None)
    return files


def _versions(journal: Sequence[Event]) -> list[File]:
    openings = (event for event in journal if isinstance(event, RunStarted | RunResumed))
    files = [file for event in openings for file in event.files]
    return files + [event.file for event in journal if isinstance(event, FileWritten)]


def find_file(journal: Sequence[Event], path: str, version: int | None) -> File:
    files = _versions(journal)
    versions = {file.version: file for file in files if file.path == path}
    if not versions:
        raise InputError(f"The run has no file {path!r}. {choices(path, {f.path for f in files})}")
    if version is not None and version not in versions:
        raise InputError(f"The run has versions {min(versions)} to {max(versions)} of {path}.")
    return versions[version or max(versions)]


def save(journal: Sequence[Event], blobs: Blobs, folder: Path) -> list[Path]:
    """Copy what the run wrote into a folder: all of it or, if that would lose a file, none."""
    targets = {folder / workspace_path(f.path): f for f in RunRecord.of(journal).written_files()}
    try:
        _check_targets(targets, _versions(journal), folder)
        _copy_all({target.resolve(): blobs.path(file.digest) for target, file in targets.items()})
    except OSError as error:
        raise StoreError(f"Cannot save the files in {folder}: {error}") from error
    return list(targets)


def _copy_all(sources: Mapping[Path, Path]) -> None:
    """Each is first copied to a draft beside its target, so that a full disk changes nothing."""
    drafts = {target: target.with_name(f".retinue-{uuid.uuid4().hex}") for target in sources}
    with ExitStack() as undo:
        for target, draft in drafts.items():
            for parent in reversed(target.parents):
                if not parent.exists():
                    parent.mkdir()
                    undo.callback(parent.rmdir)
            undo.callback(draft.unlink, missing_ok=True)
            shutil.copyfile(sources[target], draft)
            if target.exists():
                shutil.copymode(target, draft)
        for target, draft in drafts.items():
            draft.replace(target)
        undo.pop_all()


def _check_targets(targets: Mapping[Path, File], versions: Sequence[File], folder: Path) -> None:
    """A file may be replaced only if the store has what it holds, as a version of that path."""
    for target in targets:
        if not target.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"Cannot save {target}: a link leads out of {folder}.")
    for parent in sorted({parent for target in targets for parent in target.parents}):
        if os.path.lexists(parent) and not parent.is_dir():
            raise InputError(
                f"Nothing was saved, since {parent} is not a folder. "
                "Move it away, or save into another folder."
            )
    sizes = {(file.path, file.size) for file in versions}
    digests = {(file.path, file.digest) for file in versions}
    taken = [target for target in targets if target.exists()]
    whole = [target for target in taken if target.is_file() and not has_a_log(target)]
    alike = [t for t in whole if (targets[t].path, t.stat().st_size) in sizes]
    with snapshots(alike) as copies:
        pairs = zip(alike, copies, strict=True)
        known = {t for t, copy in pairs if (targets[t].path, _digest(copy)) in digests}
    if foreign := [str(target) for target in taken if target not in known]:
        raise InputError(
            f"Nothing was saved, since that would replace {some_of(foreign)}, which the run was "
            "not given as it is now. Move it away, or save into another folder."
        )
    if locked := [str(target) for target in taken if not os.access(target, os.W_OK)]:
        raise InputError(
            f"Nothing was saved, since you may not write to {some_of(locked)}. "
            "Allow that, or save into another folder."
        )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
