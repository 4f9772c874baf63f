"""Ending a process when Retinue dies, where no sandbox sees to that."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

_SCRIPT = 'read line; kill -s KILL -- "$1"; rm -rf -- "$2"'


@contextmanager
def lifeline(process: int, folder: str) -> Iterator[None]:
    """If Retinue dies inside, the process (a group, if negative) and the folder go too."""
    if os.name != "posix":
        yield
        return
    # Nothing is ever written to the pipe, so the shell's read returns only when Retinue is gone.
    with subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT, "retinue-lifeline", str(process), folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        start_new_session=True,
    ) as shell:
        try:
            yield
        finally:
            shell.kill()
