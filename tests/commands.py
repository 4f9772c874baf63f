"""Running the real command in a process of its own, without importing its libraries each time.

Those imports are most of what a short command costs. So one server imports them, and forks for each
command. Retinue itself is imported after the fork, and the fork exits as any Python program does.
"""

import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

LIBRARIES = ("aiohttp", "langchain_openai", "langgraph.graph", "openai.resources", "typer", "yaml")
MOST_SECONDS = 120


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class ForkServer(subprocess.Popen):
    """It runs one command at a time, and ends when its input is closed."""

    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        super().__init__([sys.executable, "-P", __file__], text=True, **pipes)
        self._turn = threading.Lock()

    def run(self, arguments, stdin, cwd):
        with self._turn, tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("in", "out", "err")]
            for file, text in zip(files, (stdin, "", ""), strict=True):
                file.write_text(text)
            order = [[*map(str, arguments)], dict(os.environ), cwd, files]
            print(json.dumps(order, default=str), file=self.stdin, flush=True)
            status = int(self.stdout.readline())
            assert status != -signal.SIGALRM, f"{arguments} took over {MOST_SECONDS} s"
            return Finished(status, *(file.read_text() for file in files[1:]))


def _become_the_command(arguments, environment, cwd, files):
    signal.alarm(MOST_SECONDS)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    for number, file in enumerate(files):
        os.dup2(os.open(file, os.O_RDWR), number)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv[1:] = arguments
    runpy.run_module("retinue", run_name="__main__", alter_sys=True)
    sys.exit()


if __name__ == "__main__":
    for name in LIBRARIES:
        import_module(name)
    gc.freeze()
    while line := sys.stdin.readline():
        if not (fork := os.fork()):
            _become_the_command(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]), flush=True)
