"""What a run has changed in its workspace."""

from collections.abc import Sequence
from typing import NamedTuple

from retinue.core.events import Event, RunResumed, RunStarted
from retinue.core.file_table import folders_of
from retinue.core.files import File
from retinue.core.record import RunRecord


class FileChange(NamedTuple):
    path: str
    """The file's path, as the user's disk spells it."""
    before: File | None
    after: File | None

    @property
    def removed_link(self) -> str | None:
        """The text of the user's link at this path, if the run changed or deleted its copy."""
        before, after = self.before, self.after
        if (
            before
            and after
            and (before.digest, before.executable) == (after.digest, after.executable)
        ):
            return None
        return before.link if before else None


def changes_of(journal: Sequence[Event]) -> list[FileChange]:
    """List the files that this run, and not another of its thread, wrote or deleted."""
    record, given, spellings = RunRecord.of(journal), dict[str, File](), dict[str, str]()
    for event in journal:
        if isinstance(event, RunStarted | RunResumed):
            given |= {file.path: file for file in event.files}
            spellings |= {file.path: file.spelled for file in event.files if file.spelled}
            for path in event.deleted if isinstance(event, RunResumed) else ():
                given.pop(path, None)
    folders = {
        folder: on_disk
        for path, spelled in spellings.items()
        if path.count("/") == spelled.count("/")
        for folder, on_disk in zip(folders_of(path), folders_of(spelled), strict=True)
    }

    def spelling(path: str) -> str:
        """A new file goes into the user's folder, and not into one that only looks the same."""
        known = next((each for each in reversed(folders_of(path)) if each in folders), "")
        return spellings.get(path) or folders.get(known, "") + path.removeprefix(known)

    changes = (
        FileChange(spelling(path), given.get(path), record.files.get(path))
        for path in sorted(record.files_changed)
    )
    return [change for change in changes if change.before != change.after]
