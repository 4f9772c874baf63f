"""Files on their way into a workspace: attached, or left by the thread's other runs."""

from collections.abc import Collection, Iterable, Sequence
from os import PathLike

from retinue.core.errors import InputError, choices
from retinue.core.events import Event, FileWritten, RunResumed, RunStarted
from retinue.core.files import MAX_FILES, File
from retinue.core.record import RunRecord
from retinue.core.run import RunSummary
from retinue.core.views import as_summary
from retinue.storage.blobs import Blobs, digest_of_file
from retinue.storage.gathering import check_no_clash, gather
from retinue.storage.snapshots import snapshots


def keep(files: Iterable[str | PathLike[str]], blobs: Blobs) -> list[File]:
    """Put the contents of all these files into the store or, if one is unfit, of none."""
    found = gather(files)
    with snapshots((each.source for each in found.values()), blobs.folder) as copies:
        kept = zip(found.items(), blobs.put_all(copies), strict=True)
        return [each.as_file(path, *content) for (path, each), content in kept]


def identify(files: Iterable[str | PathLike[str]]) -> list[File]:
    """What `keep` would return, with nothing put into the store."""
    found = gather(files)
    with snapshots(each.source for each in found.values()) as copies:
        return [
            each.as_file(path, digest_of_file(copy), copy.stat().st_size)
            for (path, each), copy in zip(found.items(), copies, strict=True)
        ]


def starting_files(attached: Sequence[File], thread: Sequence[RunSummary]) -> list[File]:
    """A new run's workspace: what its thread's runs left, with the attached files over it."""
    files = _left_by(thread) if thread else {}
    for path in _gone_from_disk(files.values(), attached):
        del files[path]
    for file in attached:
        version = files[file.path].version + 1 if file.path in files else 1
        files[file.path] = file.model_copy(update={"version": version})
    if attached and len(files) > MAX_FILES:
        raise InputError(f"A thread can have {MAX_FILES:,} files. Start another thread.")
    check_no_clash(files if attached and thread else ())
    return list(files.values())


def changes_since(
    record: RunRecord, thread: Sequence[RunSummary], attached: Sequence[File]
) -> tuple[list[File], list[str]]:
    """The files that are attached now or that the thread's other runs have changed, or deleted."""
    others = [run for run in thread if run.id != record.id]
    if not (others or attached):
        return [], []
    # After a crash, the stored summary lags behind the journal.
    now = _left_by([as_summary(record) if run.id == record.id else run for run in thread])
    gone = _gone_from_disk(now.values(), attached)
    now = {path: file for path, file in now.items() if path not in gone}
    now |= {file.path: file for file in attached}
    changed = []
    for path, file in now.items():
        own = record.files.get(path)
        if not own or (own.digest, own.executable) != (file.digest, file.executable):
            # Two runs can give one number to different contents, which would hide the conflict.
            version = max(file.version, record.last_versions.get(path, 0) + 1)
            changed.append(file.model_copy(update={"version": version}))
    touched = {path for run in others for path in run.changed}
    touched |= _gone_from_disk(record.files.values(), now.values())
    return changed, [path for path in record.files if path in touched and path not in now]


def _gone_from_disk(files: Iterable[File], attached: Collection[File]) -> set[str]:
    """The paths that came with a folder which is now attached again without them."""
    folders = {file.folder for file in attached if file.folder}
    earlier = {file.path for file in files if file.folder in folders}
    return earlier - {file.path for file in attached}


def _left_by(thread: Sequence[RunSummary]) -> dict[str, File]:
    """The last run's files, and what the others changed while it had no way to see that."""
    last = thread[-1]
    files = {file.path: file for file in last.files}
    writers = [run for run in thread if run.changed]
    changes = ((time, path, run) for run in writers for path, time in run.changed.items())
    latest = {path: (time, run) for time, path, run in sorted(changes, key=lambda each: each[0])}
    authors = {run.id: run for _, run in latest.values()}
    left = {(id, file.path): file for id, run in authors.items() for file in run.files}
    gone = _gone_from_disk(left.values(), last.files)
    for path, (time, run) in latest.items():
        file, known = left.get((run.id, path)), files.get(path)
        is_news = file and (file.version > known.version if known else path not in gone)
        if file and (time > last.started or is_news):
            files[path] = file
        elif time > last.started:
            files.pop(path, None)
    return files


def all_versions(journal: Sequence[Event]) -> list[File]:
    openings = (event for event in journal if isinstance(event, RunStarted | RunResumed))
    files = [file for event in openings for file in event.files]
    return files + [event.file for event in journal if isinstance(event, FileWritten)]


def find_file(journal: Sequence[Event], path: str, version: int | None) -> File:
    files = all_versions(journal)
    versions = {file.version: file for file in files if file.path == path}
    if not versions:
        raise InputError(f"The run has no file {path!r}. {choices(path, {f.path for f in files})}")
    if version is not None and version not in versions:
        raise InputError(f"The run has versions {min(versions)} to {max(versions)} of {path}.")
    return versions[version or max(versions)]
