"""Which interpreter a team gets, and what the model and the user are told of it. These block."""

import logging
import sys
import threading
from functools import cache
from importlib.util import find_spec

from retinue.core.errors import ConfigError, missing_extra
from retinue.core.python import Python, Sandbox
from retinue.core.text import one_line
from retinue.toolkit.python.bubblewrap import Bubblewrap
from retinue.toolkit.python.interpreter import Interpreter, Lost
from retinue.toolkit.python.unconfined import Unconfined

logger = logging.getLogger("retinue")

_WELL_KNOWN = ("pandas", "numpy", "matplotlib", "scipy", "pytest")
_MONTY_LACKS = (
    "Monty is a subset of Python: it has no third-party packages (no pandas or matplotlib), no "
    "sqlite3, subprocess, runpy or unittest, and only part of the standard library. A module of "
    "the workspace is imported once, so later edits are not seen, and it cannot call input()."
)
_probing = threading.Lock()


def new_interpreter(settings: Python) -> Interpreter:
    sandbox = chosen_sandbox(settings.sandbox)
    if sandbox == "monty":
        from retinue.toolkit.python.monty import Monty

        return Monty(settings)
    return Bubblewrap(settings) if sandbox == "bubblewrap" else Unconfined(settings)


def briefing(settings: Python) -> str:
    sandbox = chosen_sandbox(settings.sandbox)
    time = f" A call may take {settings.timeout:g} s." if settings.timeout else ""
    if sandbox == "monty":
        return (
            f"exec_python runs in Monty, with no network. {_MONTY_LACKS} open() and pathlib "
            f"work. Run a file with exec(open('main.py').read()), where input() works.{time}"
        )
    packages = ", ".join(["the standard library", *filter(find_spec, _WELL_KNOWN)])
    network = ", and no network" if sandbox == "bubblewrap" else ""
    return (
        f"exec_python has Python {sys.version_info.major}.{sys.version_info.minor} with "
        f"{packages}{network}. Files that it writes in its folder are saved to the workspace. "
        f"Run a program with runpy.run_path('main.py', run_name='__main__').{time}"
    )


def chosen_sandbox(wanted: Sandbox) -> Sandbox:
    with _probing:
        if wanted == "bubblewrap" and (problem := bubblewrap_problem()):
            raise ConfigError(f"python.sandbox is bubblewrap, which does not work here: {problem}")
        chosen = _best() if wanted == "auto" else wanted
    if chosen == "monty" and not find_spec("pydantic_monty"):
        raise missing_extra("Python without bubblewrap", "python")
    if chosen == "unconfined" and sys.platform == "win32":
        raise ConfigError("python.sandbox cannot be unconfined on Windows. Use auto.")
    return chosen


@cache
def _best() -> Sandbox:
    if not (problem := bubblewrap_problem()):
        return "bubblewrap"
    logger.warning(
        "Agents' Python needs Monty (retinue[python]), as bubblewrap does not work here (%s). %s",
        problem,
        _MONTY_LACKS,
    )
    return "monty"


@cache
def bubblewrap_problem() -> str | None:
    """Found by starting it, since many containers have the program but forbid what it does."""
    if sys.platform != "linux":
        return "it needs Linux"
    trial = Bubblewrap(Python())
    try:
        trial.start(0)
    except Lost as lost:
        return one_line(trial.output.take()[-300:] or str(lost), 300).rstrip(".")
    finally:
        trial.kill()
        trial.close()
    return None
