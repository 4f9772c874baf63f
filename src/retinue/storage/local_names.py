"""Names for a run's new files that this system's disks can hold, and can tell apart."""

import re
import sys
from collections.abc import Sequence
from itertools import count
from pathlib import PurePosixPath

from retinue.core.changes import FileChange

_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*]|[. ](?=/|$)')
_DEVICE = re.compile(r"(?i)(?:^|(?<=/))(?=(?:con|prn|aux|nul|com[1-9]|lpt[1-9])(?:[./]|$))")


def local_names(changes: Sequence[FileChange], system: str = sys.platform) -> dict[str, str]:
    """The paths that need another name on that `system`, each with its name there."""
    if system not in ("win32", "darwin"):
        return {}
    written = [change for change in changes if change.after]
    legal = {c.path: _for_windows(c.path) if system == "win32" else c.path for c in written}
    taken, renamed = set[str](), {}
    # A file that the run was given keeps its name, and then one whose name is legal.
    for change in sorted(written, key=lambda c: (not c.before, legal[c.path] != c.path)):
        path, numbers = PurePosixPath(name := legal[change.path]), count(2)
        while name.casefold() in taken:
            name = str(path.with_stem(f"{path.stem} ({next(numbers)})"))
        taken.add(name.casefold())
        if name != change.path:
            renamed[change.path] = name
    return renamed


def _for_windows(path: str) -> str:
    return _DEVICE.sub("_", _NOT_ON_WINDOWS.sub("_", path))
