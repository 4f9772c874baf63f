"""What a run has changed in its workspace."""

from collections.abc import Sequence
from typing import NamedTuple

from retinue.core.events import Event, RunResumed, RunStarted
from retinue.core.files import File
from retinue.core.record import RunRecord


class FileChange(NamedTuple):
    path: str
    """As the user's disk spells it."""
    before: File | None
    after: File | None


def changes_of(journal: Sequence[Event]) -> list[FileChange]:
    """One for each path that this run, and not another of its thread, wrote or deleted."""
    record, given, spellings = RunRecord.of(journal), dict[str, File](), dict[str, str]()
    for event in journal:
        if isinstance(event, RunStarted | RunResumed):
            given |= {file.path: file for file in event.files}
            spellings |= {file.path: file.spelled for file in event.files if file.spelled}
            for path in event.deleted if isinstance(event, RunResumed) else ():
                given.pop(path, None)
    changes = (
        FileChange(spellings.get(path, path), given.get(path), record.files.get(path))
        for path in sorted(record.files_changed)
    )
    return [change for change in changes if change.before != change.after]
