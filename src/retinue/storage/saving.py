"""Applying a run's changes to a user's folder: all of them or, if a file would be lost, none."""

import logging
import os
import shutil
import uuid
from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from retinue.core.changes import FileChange, changes_of
from retinue.core.errors import InputError, StoreError
from retinue.core.events import Event, RunStarted
from retinue.core.files import File, workspace_path
from retinue.core.text import some_of
from retinue.storage.attachments import all_versions
from retinue.storage.blobs import Blobs, digest_of_file
from retinue.storage.copier import has_a_log
from retinue.storage.local_names import local_names
from retinue.storage.snapshots import snapshots

logger = logging.getLogger("retinue")

_ADVICE = "Move it away, or save into another folder."
_IN_ORDER = "Each run saves only its own changes, so save a thread's runs in their order."


def save(journal: Sequence[Event], blobs: Blobs, folder: Path) -> list[Path]:
    """Apply the run's changes to the folder, and return the paths that were written."""
    made = [change for change in changes_of(journal) if workspace_path(change.path)]
    renamed = local_names(made)
    changes = {folder / renamed.get(change.path, change.path): change for change in made}
    written = {target: change for target, change in changes.items() if change.after}
    try:
        doomed = [t for t in changes if t not in written and (t.is_file() or t.is_symlink())]
        _check_places([*written], doomed, folder)
        _check_each_has_its_own_place({t: changes[t] for t in [*written, *doomed]})
        _check_nothing_is_lost({t: changes[t] for t in [*written, *doomed]}, all_versions(journal))
        _apply(written, doomed, blobs, folder)
    except OSError as error:
        raise StoreError(f"Cannot save the files in {folder}: {error}") from error
    for path, name in renamed.items():
        logger.warning("%s was saved as %s, since this system cannot hold that name.", path, name)
    _warn_of_earlier_runs(journal, changes, folder)
    return list(written)


def _place(target: Path, change: FileChange) -> Path:
    """A link whose copy the run changed is replaced, as in the diff. Any other is followed."""
    if change.removed_link or not change.after:
        return target.parent.resolve() / target.name
    return target.resolve()


def _check_each_has_its_own_place(targets: Mapping[Path, FileChange]) -> None:
    first: dict[Path, Path] = {}
    for target, change in targets.items():
        if (other := first.setdefault(_place(target, change), target)) != target:
            raise InputError(
                f"Nothing was saved, since a link makes {other} and {target} one file, and the "
                "run changed both. Replace the link with a copy, or save into another folder."
            )


def _warn_of_earlier_runs(journal: Sequence[Event], saved: Container[Path], folder: Path) -> None:
    """Warn if the folder lacks an earlier run's changes, without which this run's may not work."""
    given = [file for e in journal if isinstance(e, RunStarted) for file in e.files]
    originals = (file for file in given if file.folder and not file.author)
    if any((folder / file.path).exists() for file in originals):
        theirs = {folder / file.path: file for file in given if file.author}
        lacking = [
            str(target)
            for target, file in theirs.items()
            if target not in saved and not (target.is_file() and target.stat().st_size == file.size)
        ]
        if lacking:
            logger.warning("An earlier run changed %s. %s", some_of(lacking), _IN_ORDER)


def _check_places(written: Sequence[Path], doomed: Sequence[Path], folder: Path) -> None:
    root, going = folder.resolve(), {*doomed}
    for target in [*written, *doomed]:
        if not target.resolve().is_relative_to(root):
            raise InputError(f"Cannot save {target}: a link leads out of {folder}.")
        # A hook or a setting there would run as the user, and no review of a diff would show it.
        if ".git" in map(str.casefold, target.resolve().relative_to(root).parts):
            raise InputError(f"Nothing was saved, since {target} would change git's own files.")
    for parent in sorted({parent for target in written for parent in target.parents} - going):
        if os.path.lexists(parent) and not parent.is_dir():
            raise InputError(f"Nothing was saved, since {parent} is not a folder. {_ADVICE}")
    for target in filter(Path.is_dir, written):
        held = {path for path in target.rglob("*") if path.is_symlink() or not path.is_dir()}
        if target.is_symlink() or not held or held - going:
            raise InputError(f"Nothing was saved, since that would replace {target}. {_ADVICE}")


def _check_nothing_is_lost(targets: Mapping[Path, FileChange], versions: Sequence[File]) -> None:
    """Refuse to replace a file unless the store has its content, as a version of that path."""
    paths = {t: file.path for t, c in targets.items() if (file := c.after or c.before)}
    sizes = {(file.path, file.size) for file in versions}
    digests = {(file.path, file.digest) for file in versions}
    taken = [target for target in targets if target.exists() and not target.is_dir()]
    whole = [target for target in taken if target.is_file() and not has_a_log(target)]
    alike = [target for target in whole if (paths[target], target.stat().st_size) in sizes]
    with snapshots(alike) as copies:
        pairs = zip(alike, copies, strict=True)
        known = {t for t, copy in pairs if (paths[t], digest_of_file(copy)) in digests}
    if foreign := {str(target): targets[target].before for target in taken if target not in known}:
        is_behind = any(before and before.author for before in foreign.values())
        raise InputError(
            f"Nothing was saved, since that would replace {some_of([*foreign])}, which the run was "
            f"not given as it is now. {_IN_ORDER if is_behind else _ADVICE}"
        )
    if locked := [str(target) for target in taken if not os.access(target, os.W_OK)]:
        raise InputError(
            f"Nothing was saved, since you may not write to {some_of(locked)}. "
            "Allow that, or save into another folder."
        )


def _apply(
    written: Mapping[Path, FileChange], doomed: Sequence[Path], blobs: Blobs, folder: Path
) -> None:
    """Write and delete the files. Until all is ready, new ones are drafts and old ones kept."""
    with ExitStack() as undo:
        aside = {target: _unused_name(folder) for target in doomed}
        for target, place in aside.items():
            shutil.move(target, place)
            undo.callback(shutil.move, place, target)
        for emptied in {*(t.parent for t in doomed), *filter(Path.is_dir, written)}:
            _remove_if_empty(emptied, folder, undo)
        drafts = {_place(target, change): change for target, change in written.items()}
        ready = {target: _draft(target, change, blobs, undo) for target, change in drafts.items()}
        for target, draft in ready.items():
            draft.replace(target)
        undo.pop_all()
    for place in aside.values():
        place.unlink()


def _draft(target: Path, change: FileChange, blobs: Blobs, undo: ExitStack) -> Path:
    assert change.after
    for parent in reversed(target.parents):
        if not parent.exists():
            parent.mkdir()
            undo.callback(parent.rmdir)
    draft = _unused_name(target.parent)
    undo.callback(draft.unlink, missing_ok=True)
    shutil.copyfile(blobs.path(change.after.digest), draft)
    mode = (target if target.exists() else draft).stat().st_mode
    if change.after.executable:
        mode |= (mode & 0o444) >> 2 if not mode & 0o100 else 0  # for whoever may read it
    elif change.before and change.before.executable:
        mode &= ~0o111
    draft.chmod(mode)
    return draft


def _remove_if_empty(emptied: Path, folder: Path, undo: ExitStack) -> None:
    with suppress(OSError):
        while emptied != folder:
            emptied.rmdir()
            undo.callback(emptied.mkdir)
            emptied = emptied.parent


def _unused_name(folder: Path) -> Path:
    return folder / f".retinue-{uuid.uuid4().hex}"
