"""Ending a command with one line on Ctrl-C. It is loaded first, so it imports almost nothing."""

import os
import signal
import sys
from collections.abc import Callable
from types import FrameType

_EXIT_STATUS = 130
_LINE = "Interrupted."


class Interrupted(SystemExit):
    """A command raises it after Ctrl-C, with a line that says what was kept and how to go on."""


def run_interruptibly(command: Callable[[], None]) -> None:
    """Run the command. If Ctrl-C ends it, say so in one line and exit with status 130."""
    was_pressed = False

    def interrupt(_: int, frame: FrameType | None) -> None:
        nonlocal was_pressed
        was_pressed = True
        if _is_importing(frame):  # there an exception may be swallowed, or leave half a module
            os.write(2, f"{_LINE}\n".encode())
            os._exit(_EXIT_STATUS)
        raise KeyboardInterrupt

    is_heeded = signal.getsignal(signal.SIGINT) is not signal.SIG_IGN  # not so in a background job
    try:
        if is_heeded:
            signal.signal(signal.SIGINT, interrupt)
        command()
        return
    except Interrupted as interruption:
        line = str(interruption)
    except SystemExit as ending:
        if ending.code != _EXIT_STATUS:  # which is what Typer makes of a KeyboardInterrupt
            raise
        line = _LINE
    except BaseException as error:
        # A library may have turned the KeyboardInterrupt into an error of its own.
        if not (was_pressed or isinstance(error, KeyboardInterrupt)):
            raise
        line = _LINE
    finally:
        if is_heeded:  # while Python shuts down, an exception would print a traceback
            signal.signal(signal.SIGINT, signal.SIG_DFL)
    print(line, file=sys.stderr)
    sys.exit(_EXIT_STATUS)


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
