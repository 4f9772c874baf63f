"""Monty: a subset of Python that can reach nothing but what it is handed."""

import os
import signal
import threading
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory

import pydantic_monty as monty

from retinue.core.errors import Mistake
from retinue.core.python import Python
from retinue.toolkit.python.folders import Folder
from retinue.toolkit.python.interpreter import NO_SHELL, Lost, Output, State, out_of_time
from retinue.toolkit.python.lifeline import lifeline

_MOST_HOST_CALLS = 1_000_000  # each read or write of a file is one
_MOST_TRACEBACK_LINES = 20


class Monty:
    def __init__(self, limits: Python) -> None:
        self.output = Output(limits.output)
        self._limits = limits
        self._held = ExitStack()
        self._process: int | None = None
        self._feeding: threading.Thread | None = None
        self._states: SimpleQueue[State | Lost] = SimpleQueue()
        self._answers: SimpleQueue[str | None] = SimpleQueue()
        self._typed: deque[str] = deque()

    def start(self, given_bytes: int) -> Folder:
        keep = self._held.enter_context
        self._root = Path(keep(TemporaryDirectory(prefix="retinue-python-")))
        self._room = self._limits.disk + given_bytes
        pool = keep(monty.Monty(min_processes=0, max_processes=1))
        self._session = keep(
            pool.checkout(
                limits={"max_memory": self._limits.memory, "max_suspensions": _MOST_HOST_CALLS}
            )
        )
        self._process = self._session.worker_pid
        if self._process:
            keep(lifeline(self._process, str(self._root)))
        return Folder(self._root)

    def execute(self, code: str) -> State:
        # On a thread of its own, which stays inside `input` between calls.
        self._feeding = threading.Thread(target=self._feed, args=(code,), daemon=True)
        self._feeding.start()
        return self._state()

    def run_command(self, command: str) -> State:
        raise Mistake(NO_SHELL)

    def answer(self, text: str | None) -> State:
        self._answers.put(text)
        return self._state()

    def kill(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError):
                os.kill(process, getattr(signal, "SIGKILL", signal.SIGTERM))
        self._answers.put(None)
        self._states.put(Lost("It was cancelled."))

    def close(self) -> None:
        self.kill()  # it may have been starting at the first
        if self._feeding:
            self._feeding.join()
        with suppress(monty.MontyError):
            self._held.close()

    def _state(self) -> State:
        try:
            state = self._states.get(timeout=self._limits.timeout)
        except Empty:
            state = out_of_time(self._limits.timeout)
        if isinstance(state, Lost):
            self.kill()
            raise state
        return state

    def _feed(self, code: str) -> None:
        self._typed.clear()
        try:
            with self._mount() as mount:
                value = self._session.feed_run(
                    code,
                    mount=mount,
                    external_lookup={"input": self._input},
                    print_callback=lambda _, text: self._print(text),
                )
            self._print("" if value is None else repr(value))
            self._states.put("done")
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            lines = error.display().splitlines()[-_MOST_TRACEBACK_LINES:]
            self._print("\n".join(line for line in lines if line.strip(" ~")))
            at_limit = isinstance(error.exception(), MemoryError)  # the worker may not survive it
            self._states.put(Lost("The code ran out of memory.") if at_limit else "failed")
        except BaseException as error:
            if isinstance(error, monty.MontyCrashedError):
                self._process = None
            self._states.put(Lost(f"Python ended: {error}."))

    def _mount(self) -> monty.MountDir:
        used = sum(path.lstat().st_size for path in self._root.rglob("*"))
        return monty.MountDir(
            host_path=self._root,
            virtual_path="/workspace",
            mode="read-write",
            write_bytes_limit=max(0, self._room - used),
        )

    def _input(self, prompt: object = "") -> str:
        self._print(str(prompt))
        if not self._typed:
            self._states.put("waiting")
            if (text := self._answers.get()) is None:
                raise KeyboardInterrupt
            self._typed += text.removesuffix("\n").split("\n")
        return self._typed.popleft()

    def _print(self, text: str) -> None:
        self.output.add(text.encode(errors="replace"))
