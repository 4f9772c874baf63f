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
from retinue.toolkit.python.environment import environment_at
from retinue.toolkit.python.interpreter import NO_SHELL, Interpreter, Lost
from retinue.toolkit.python.unconfined import Unconfined

logger = logging.getLogger("retinue")

GET_BUBBLEWRAP = "Install it (apt install bubblewrap), and allow user namespaces."
_WELL_KNOWN = ("pandas", "numpy", "matplotlib", "scipy", "pytest")
_MONTY_LACKS = (
    "Monty is a subset of Python: it has no third-party packages (no pandas or matplotlib), no "
    "sqlite3, subprocess, runpy or unittest, and only part of the standard library. A module of "
    "the workspace is imported once, so later edits are not seen, and it cannot call input()."
)
_probing = threading.Lock()


def new_interpreter(settings: Python) -> Interpreter:
    sandbox = chosen_sandbox(settings.sandbox)
    if sandbox == "monty" and settings.environment:
        raise ConfigError(
            f"python.environment needs bubblewrap, and the sandbox here is Monty. {GET_BUBBLEWRAP}"
        )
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
    return (
        f"exec_python has {_what_is_there(settings)}. Files that it writes in its folder are saved "
        f"to the workspace. Run a program with "
        f"runpy.run_path('main.py', run_name='__main__').{time}"
    )


def shell_briefing(settings: Python) -> str:
    if chosen_sandbox(settings.sandbox) == "monty":
        return f"Do not use shell: {NO_SHELL}."
    time = f" A command may take {settings.timeout:g} s." if settings.timeout else ""
    active = " Call the environment's programs by name alone." if settings.environment else ""
    return (
        f"shell has {_what_is_there(settings)}. Each command starts in the workspace's folder, "
        f"which has no .git, and what it changes there is saved.{active}{time}"
    )


def _what_is_there(settings: Python) -> str:
    environment = environment_at(settings.environment)
    own = ["the project's packages"] if settings.environment else []
    packages = ", ".join(["the standard library", *own, *filter(environment.has, _WELL_KNOWN)])
    network = ", and no network" if chosen_sandbox(settings.sandbox) == "bubblewrap" else ""
    return f"Python {'.'.join(map(str, environment.version))} with {packages}{network}"


def chosen_sandbox(wanted: Sandbox) -> Sandbox:
    with _probing:
        if wanted == "bubblewrap" and (problem := bubblewrap_problem()):
            raise ConfigError(
                f"python.sandbox is bubblewrap, which does not work here: {problem}. "
                f"{GET_BUBBLEWRAP} Or set python.sandbox to auto."
            )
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
        "Agents' Python needs Monty (the python extra), as bubblewrap does not work here (%s). %s",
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
