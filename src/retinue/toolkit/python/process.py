"""CPython in a process of its own: the conversation with `driver.py`, and its time limit."""

import json
import os
import select
import signal
import socket
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from retinue.core.python import Python
from retinue.toolkit.python.environment import environment_at
from retinue.toolkit.python.folders import Folder, GuardedFolder
from retinue.toolkit.python.interpreter import Lost, Output, State, out_of_time

DRIVER = Path(__file__).with_name("driver.py")

_STATES: dict[bytes, State] = {b"d": "done", b"f": "failed", b"w": "waiting"}
_START_SECONDS = 30
_WATCH_SECONDS = 0.1
_CHUNK = 1 << 20


class Process(ABC):
    def __init__(self, limits: Python) -> None:
        self.limits, self.environment = limits, environment_at(limits.environment)
        self.output = Output(limits.output)
        self.held = ExitStack()
        self.shown: list[int] = []
        """Descriptors of the working folder, then of those that the setup asked to be shown."""
        self._keeper: threading.Thread | None = None
        self._ending = threading.Event()
        self._ended: Future[str] = Future()

    @abstractmethod
    def launch(
        self, setup: dict[str, Any], given_bytes: int, printed: int
    ) -> subprocess.Popen[bytes]:
        """Start the driver by way of `spawn`."""

    def excess(self) -> str | None:
        """Says which limit the running code is over."""
        return None

    def start(self, given_bytes: int) -> Folder:
        self._control, control = socket.socketpair()
        self._printed, printed = os.pipe()
        self.held.enter_context(self._control)
        self.held.callback(os.close, self._printed)
        os.set_blocking(self._printed, False)
        self._keeper = threading.Thread(
            target=self._keep, args=(control, printed, given_bytes), daemon=True
        )
        self._keeper.start()
        self._wait(_START_SECONDS)
        _, self.shown, _, _ = socket.recv_fds(self._control, 1, 2)
        for descriptor in self.shown:
            os.set_inheritable(descriptor, False)
            self.held.callback(os.close, descriptor)
        self._state(_START_SECONDS)
        return self.held.enter_context(closing(GuardedFolder(self.shown[0])))

    def execute(self, code: str) -> State:
        return self._send(code)

    def run_command(self, command: str) -> State:
        return self._send({"command": command})

    def answer(self, text: str | None) -> State:
        return self._send(text)

    def _send(self, request: object) -> State:
        self._control.settimeout(self.limits.timeout)
        with suppress(OSError):  # what became of it shows in the wait for its reply
            self._control.sendall(json.dumps(request).encode() + b"\n")
        try:
            return self._state(self.limits.timeout)
        finally:
            self._read_printed()

    def kill(self) -> None:
        self._ending.set()

    def close(self) -> None:
        if self._keeper:
            self._keeper.join()
        self.held.close()

    def _state(self, seconds: float | None) -> State:
        self._wait(seconds)
        with suppress(OSError, KeyError):
            return _STATES[self._control.recv(1)]
        with suppress(TimeoutError):
            self._ended.result(1)  # its own exit status says more than that of a kill
        raise Lost(self._stop())

    def _wait(self, seconds: float | None) -> None:
        """Gather what is printed until there is a reply."""
        deadline = time.monotonic() + (seconds or float("inf"))
        sources = select.poll()
        sources.register(self._control, select.POLLIN)
        sources.register(self._printed, select.POLLIN)
        while time.monotonic() < deadline:
            ready = dict(sources.poll(_WATCH_SECONDS * 1000))
            if self._printed in ready and not self._read_printed():
                sources.unregister(self._printed)
            if self._control.fileno() in ready:
                return
            if self._ended.done():
                raise Lost(self._stop())
        self._stop()
        raise out_of_time(seconds)

    def _read_printed(self) -> bool:
        with suppress(BlockingIOError):
            self.output.add(printed := os.read(self._printed, _CHUNK))
            return bool(printed)
        return True

    def _stop(self) -> str:
        self.kill()
        why = self._ended.result()
        self._read_printed()
        return why

    def _keep(self, control: socket.socket, printed: int, given_bytes: int) -> None:
        """Lasts as long as the process, which bubblewrap ties to the thread that started it."""
        limits = {
            "RLIMIT_DATA": self.limits.memory,
            "RLIMIT_FSIZE": self.limits.file_size,
            "RLIMIT_CORE": 0,
        }
        setup: dict[str, Any] = {
            "socket": control.fileno(),
            "limits": limits,
            "user": None,
            "show": [],
        }
        try:
            is_a_projects = self.limits.environment is not None
            setup["editable"] = self.environment.editable_projects() if is_a_projects else {}
            with control, os.fdopen(printed, "wb"):
                process = self.launch(setup, given_bytes, printed)
            self._ended.set_result(self._watch(process))
        except Exception as error:
            self._ended.set_result(f"{error}.")

    def _watch(self, process: subprocess.Popen[bytes]) -> str:
        try:
            while not self._ending.wait(_WATCH_SECONDS) and process.poll() is None:
                if excess := self.excess():
                    return excess
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        return f"Python ended with status {process.returncode}."


def spawn(
    before: list[str],
    python: Path,
    driver: Path,
    setup: dict[str, Any],
    printed: int,
    environment: dict[str, str],
    descriptors: tuple[int, ...] = (),
) -> subprocess.Popen[bytes]:
    """Start the driver, under the command `before`."""
    defaults = {
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        "PYTHONDONTWRITEBYTECODE": "1",  # a cached module can hide an edit of the same size
        "PATH": os.pathsep.join([str(python.parent), "/usr/local/bin", os.defpath]),
        "LANG": "C.UTF-8",
        "MPLBACKEND": "Agg",
        # A thread per core would use up the limits on processes and memory.
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
    }
    return subprocess.Popen(
        [*before, str(python), str(driver), json.dumps(setup)],
        stdin=subprocess.DEVNULL,
        stdout=printed,
        stderr=printed,
        pass_fds=(setup["socket"], *descriptors),
        env=defaults | environment,
        start_new_session=True,
    )
