"""PostgreSQL and Temporal on this machine, for as long as a `with` block lasts."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

# Where `.ci/run` installs Temporal, and where the advice below puts it.
_OWN_TEMPORAL = Path(__file__).parents[1] / ".temporal" / "bin"
# Its one shard hands work on 20 times a second by default, and a subtask takes six such hops.
_TEMPORAL_SETTINGS = [
    "history.transferProcessorMaxPollRPS=2000",
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
]


class Missing(Exception):
    """A program is not installed. The message says how to install it."""


def find_postgres():
    on_debian = max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    if found := shutil.which("pg_ctl") or on_debian:
        return found
    raise Missing(
        "PostgreSQL is not installed. Install it with: sudo apt-get install postgresql, "
        "or: brew install postgresql"
    )


def find_temporal():
    if found := shutil.which("temporal") or shutil.which("temporal", path=_OWN_TEMPORAL):
        return found
    raise Missing(
        "Temporal is not installed. Install it with: "
        "micromamba create -y -p ./.temporal -c conda-forge temporalio-cli, "
        "or: brew install temporal"
    )


@contextlib.contextmanager
def postgres_server():
    """Yields the URL of a database, but for its name. It listens on a socket in its own folder."""
    program = find_postgres()
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        if user:
            shutil.chown(folder, user)

        def control(*arguments):
            command = [program, "-D", f"{folder}/data", "-s", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        control("init", "-o", "--username=test --auth=trust --no-sync --encoding=UTF8 --locale=C")
        control("start", "-l", f"{folder}/log", "-o", f"-k {folder} -c listen_addresses=")
        try:
            yield f"postgresql://test@/?host={folder}&dbname="
        finally:
            control("stop", "-m", "immediate")


@contextlib.contextmanager
def temporal_server(port=None):
    """Yields its address. It keeps its data in memory, since on a SQLite file it is slow."""
    port = port or free_port()
    command = [find_temporal(), "server", "start-dev", "--ip", "127.0.0.1", "--port", str(port)]
    options = [
        word for setting in _TEMPORAL_SETTINGS for word in ("--dynamic-config-value", setting)
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with process([*command, "--headless", *options], **quiet) as server:
        wait_for_port(port, server)
        describe = ["operator", "namespace", "describe", "-n", "default"]
        address = f"127.0.0.1:{port}"
        while subprocess.run([command[0], *describe, "--address", address], **quiet).returncode:
            wait_for_port(port, server)
        yield address


@contextlib.contextmanager
def process(command, patience=10, **options):
    """In a session of its own, so that Ctrl-C reaches it only through this block's end."""
    with subprocess.Popen(command, start_new_session=True, **options) as started:
        try:
            yield started
        finally:
            started.terminate()
            try:
                started.wait(patience)
            except subprocess.TimeoutExpired:
                started.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def wait_for_port(port, process):
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise ChildProcessError(f"{process.args} ended with status {process.returncode}")
