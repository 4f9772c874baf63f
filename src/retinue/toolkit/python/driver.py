"""The program that runs an agent's code. It is started as a script, and imports no Retinue.

It also runs on a project's Python, which may be as old as 3.9.

Requests come as lines of JSON on a socket, and each is answered with one letter: done, failed or
waiting. All else, tracebacks included, is printed.
"""

from __future__ import annotations

import ast
import contextlib
import importlib
import io
import itertools
import json
import linecache
import os
import resource
import shutil
import socket
import subprocess
import sys
import threading
import traceback
import types
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

MOST_FRAMES = 6
PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


class ParentChannel:
    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self.socket.set_inheritable(False)
        self.requests = self.socket.makefile("rb")
        self.process = os.getpid()

    def tell(self, letter: bytes) -> Any:
        """Returns the next request."""
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        if os.getpid() != self.process:  # a fork that ran on to the end of the code
            os._exit(0)
        self.socket.sendall(letter)
        return json.loads(self.requests.readline() or os._exit(0))


class Keyboard(io.RawIOBase):
    """Standard input, typed by the agent."""

    def __init__(self, host: ParentChannel) -> None:
        self.host, self.typed = host, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        in_main = threading.current_thread() is threading.main_thread()
        if not self.typed and in_main and os.getpid() == self.host.process:
            if (text := self.host.tell(b"w")) is None:
                raise KeyboardInterrupt
            self.typed = text.removesuffix("\n").encode(errors="replace") + b"\n"
        part, self.typed = self.typed[: len(buffer)], self.typed[len(buffer) :]
        buffer[: len(part)] = part
        return len(part)


class OwnModules:
    """Notes what is imported from the workspace, so that an edit is seen by the next import."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.loaded: dict[str, tuple[str, object]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and spec.origin.startswith(self.folder):
            self.loaded[name] = spec.origin, stamp(spec.origin)
        return spec

    def forget_if_edited(self) -> None:
        importlib.invalidate_caches()
        if any(stamp(file) != then for file, then in self.loaded.values()):
            # All of them, since the unedited ones hold on to the edited one.
            packages = {name.partition(".")[0] for name in self.loaded}
            for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
                del sys.modules[name]
            self.loaded.clear()


def stamp(file: str) -> object:
    with contextlib.suppress(OSError):
        status = Path(file).stat()
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None


def run(code: str, name: str, variables: dict[str, Any], folder: str) -> bytes:
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    try:
        tree: Any = compile(code, name, "exec", ast.PyCF_ONLY_AST)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, name, "exec"), variables)
        if last:
            sys.displayhook(eval(compile(ast.Expression(last.value), name, "eval"), variables))
    except SystemExit as ending:
        if ending.code:
            complain(f"SystemExit: {ending.code!r}\n")
            return b"f"
    except BaseException as error:
        complain(short_traceback(error, folder))
        return b"f"
    return b"d"


def run_command(command: str, folder: str, environment: dict[str, str]) -> bytes:
    shell = shutil.which("bash", path=environment["PATH"]) or "/bin/sh"
    try:
        status = subprocess.call(
            [shell, "-c", command], stdin=subprocess.DEVNULL, cwd=folder, env=environment
        )
    except (OSError, ValueError) as error:
        complain(f"The command could not start: {error}\n")
        return b"f"
    if status:
        complain(f"[Exit status {status}]\n")
    return b"f" if status else b"d"


def short_traceback(error: BaseException, folder: str) -> str:
    """Only the frames of the agent's own code: a library's insides rarely help."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        f for f in frames if f.filename.startswith((folder, "<call")) or f.filename[:1].isalnum()
    ]
    shown = [(f.filename.removeprefix(folder), f.lineno or 0, f.name, f.line) for f in own]
    lines = traceback.format_list(shown[-MOST_FRAMES:])
    return "".join([*lines, *traceback.format_exception_only(error)])


def complain(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, text.encode(errors="replace"))


def confine(user: int | None, limits: dict[str, int]) -> None:
    if user:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    for name, wanted in limits.items():
        kind = getattr(resource, name)
        ceiling = resource.getrlimit(kind)[1]
        most = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        with contextlib.suppress(ValueError):  # not every system has every limit
            resource.setrlimit(kind, (most, most))


def editable_folders(projects: dict[str, list[str]], folder: str) -> list[str]:
    """A project that is installed as editable is imported from here, not from where it lies.

    It is the workspace as a whole, unless a folder above it was attached.
    """
    found: list[Path] = []
    for top, insides in projects.items():
        parts = Path(top).parts
        places = (Path(folder, *parts[start:]) for start in range(1, len(parts)))
        copies = (p for p in places if any((p / name).is_file() for name in PROJECT_FILES))
        copy = next(copies, Path(folder))
        found += (copy / inside for inside in insides)
    return [*dict.fromkeys(map(str, found))]


def main() -> None:
    setup = json.loads(sys.argv.pop())
    confine(setup["user"], setup["limits"])
    host = ParentChannel(setup["socket"])
    Path(setup["folder"]).mkdir(exist_ok=True)
    os.chdir(setup["folder"])
    # The host cannot name these folders. It gets them before any of the agent's code has run.
    shown = [os.open(path, os.O_RDONLY) for path in (".", *setup["show"])]
    socket.send_fds(host.socket, [b"."], shown)
    for descriptor in shown:
        os.close(descriptor)

    folder = f"{Path.cwd()}/"
    modules = OwnModules(folder)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), modules)
    sys.path[0] = str(Path.cwd())  # in place of this file's folder
    sys.argv = ["python"]
    sys.modules["_driver"] = sys.modules["__main__"]
    sys.modules["__main__"] = program = types.ModuleType("__main__")
    code = host.tell(b"d")  # only now are the workspace's files there
    projects = editable_folders(setup["editable"], folder)
    sys.path[1:1] = projects
    os.environ.update({"PYTHONPATH": os.pathsep.join(projects)} if projects else {})
    environment, given = dict(os.environ), Path(folder).stat()
    for number in itertools.count(1):
        if isinstance(code, dict):
            letter = run_command(code["command"], folder, environment)
        else:
            modules.forget_if_edited()
            sys.stdin = io.TextIOWrapper(io.BufferedReader(Keyboard(host)), "utf-8")
            letter = run(code, f"<call {number}>", vars(program), folder)
        # The host would never see what is written to another folder of that name.
        if not (Path(folder).exists() and os.path.samestat(given, Path(folder).stat())):
            complain("The workspace's folder itself was removed.\n")
            os._exit(1)
        code = host.tell(letter)


if __name__ == "__main__":
    main()
