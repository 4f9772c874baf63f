"""Copying a user's files without opening them in this process.

Closing any handle on a file drops all of the process's POSIX locks on it. The caller's own SQLite
connection would lose its locks that way, and then its rows.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from retinue.core.errors import InputError, StoreError
from retinue.core.private_files import private_folder

_COPIER = Path(__file__).with_name("copier.py")


@contextmanager
def snapshots(files: Iterable[Path], inside: Path | None = None) -> Iterator[list[Path]]:
    """Gives a copy of each file, in a temporary folder. Blocks."""
    try:
        scratch = tempfile.TemporaryDirectory(
            prefix="retinue-copies-", dir=inside and private_folder(inside)
        )
    except OSError as error:
        raise StoreError(f"Cannot keep a file in {inside}: {error}") from error
    with scratch as folder:
        pairs = [(str(file.resolve()), str(Path(folder, str(n)))) for n, file in enumerate(files)]
        if pairs:
            _copy(pairs)
        yield [Path(copy) for _, copy in pairs]


def _copy(pairs: list[tuple[str, str]]) -> None:
    command = [sys.executable, "-I", "-S", str(_COPIER)]
    done = subprocess.run(command, input=json.dumps(pairs), capture_output=True, text=True)
    if done.stderr.startswith("["):
        path, cause = json.loads(done.stderr)
        raise InputError(f"Cannot copy {path}: {cause}.")
    if done.returncode:
        raise StoreError(f"Copying the files failed with status {done.returncode}: {done.stderr}")
