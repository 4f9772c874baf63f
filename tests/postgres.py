"""A PostgreSQL server of the tests' own, on a socket in a temporary folder."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


@contextlib.contextmanager
def postgres_server():
    """Yields the URL of a database, but for its name."""
    found = shutil.which("pg_ctl") or max(
        Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None
    )
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)

        def control(*arguments):
            command = [found, "-D", f"{folder}/data", "-s", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        control("init", "-o", "--username=test --auth=trust --no-sync --encoding=UTF8 --locale=C")
        control("start", "-l", f"{folder}/log", "-o", f"-k {folder} -c listen_addresses=")
        try:
            yield f"postgresql://test@/?host={folder}&dbname="
        finally:
            control("stop", "-m", "immediate")
