"""Having a document converted in a child process, which is kept for the next one."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from retinue.core.text import one_line
from retinue.toolkit.documents import document as limits
from retinue.toolkit.documents.document import UnreadableDocument

_MOST_AT_ONCE = 2


def convert(content: bytes, suffix: str) -> list[Any]:
    """The parts as the worker gives them. It blocks, and raises `UnreadableDocument`."""
    bounds = {
        "max_pages": limits.MAX_PARTS,
        "max_archive_size": limits.MAX_UNPACKED_BYTES,
        "max_compression_ratio": 10_000,  # the size is the limit; a sound sheet can pack well
        "max_table_cells": limits.MAX_CELLS,
        "max_iterations": 100 * limits.MAX_CELLS,
    }
    reply = _converters(os.getpid()).ask((content, suffix, bounds))
    if isinstance(reply, str):
        raise UnreadableDocument(_explained(reply))
    return reply


class _Converters:
    def __init__(self) -> None:
        self._turns = threading.Semaphore(_MOST_AT_ONCE)
        self._idle: list[subprocess.Popen[bytes]] = []
        atexit.register(self._close, os.getpid())

    def ask(self, request: Any) -> list[Any] | str:
        with self._turns:
            child, began = self._take(), time.monotonic()
            assert child.stdin and child.stdout
            timer = threading.Timer(limits.MAX_SECONDS, child.kill)
            timer.daemon = True
            timer.start()
            try:
                pickle.dump(request, child.stdin)
                child.stdin.flush()
                reply: list[Any] | str = pickle.load(child.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                _end(child)
                raise UnreadableDocument(
                    f"it took over {limits.MAX_SECONDS} s to read; split it"
                    if time.monotonic() - began >= limits.MAX_SECONDS
                    else "the converter crashed or ran out of memory on it; save it anew"
                ) from None
            finally:
                timer.cancel()
            self._idle.append(child)
            return reply

    def _take(self) -> "subprocess.Popen[bytes]":
        with suppress(IndexError):
            while (child := self._idle.pop()).poll() is not None:
                _end(child)
            return child
        worker = Path(__file__).with_name("worker.py")
        return subprocess.Popen(
            [sys.executable, "-P", worker, str(limits.MAX_MEMORY_BYTES)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # or Ctrl-C would pass for a crash on the document
        )

    def _close(self, process: int) -> None:
        while self._idle and process == os.getpid():
            _end(self._idle.pop())


@cache
def _converters(process: int) -> _Converters:
    """A forked process must not share its parent's pipes."""
    return _Converters()


def _end(child: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), child:
        child.kill()


def _explained(error: str) -> str:
    """The library raises one kind of error, whose advice names settings that a user lacks."""
    causes = {
        ("password", "encrypted"): "it is encrypted; save a copy with no password",
        ("too many pages",): f"it has over {limits.MAX_PARTS:,} pages; split it",
        ("archive too large", "zip bomb"): (
            f"it unpacks to over {limits.MAX_UNPACKED_BYTES:,} bytes; split it"
        ),
        ("cells",): f"its tables have over {limits.MAX_CELLS:,} cells; query it with sql",
    }
    for signs, cause in causes.items():
        if any(sign in error.lower() for sign in signs):
            return cause
    if error.startswith("Parsing error"):
        return "it is damaged, or not what its name says"
    return f"the converter refused it: {one_line(error, 120)}"
