"""The errors that Retinue raises, split by who must act."""

import difflib
import logging
from collections.abc import Iterable
from functools import lru_cache

_BEFORE_THE_COMMAND = " extra. Install it with: "


class RetinueError(Exception):
    """The base of every error that Retinue raises.

    RetinueError
      ConfigError   the team, its file or the installation is wrong: the developer acts
      InputError    a request, answer, file or run id is wrong: the caller acts
      StoreError    the store cannot be read or written: the operator acts

    What goes wrong inside a run is not raised. It is the run's `status` and `reason`.
    """


class ConfigError(RetinueError, ValueError):
    """The team, its file or the installation is wrong."""

    def __init__(self, message: str, *, at: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self._at = at  # the keys that lead to the bad value, so that a file can name its line


class InputError(RetinueError, ValueError):
    """A request, answer, file or run id is wrong. Nothing was changed."""


class Conflict(InputError):
    """The request is sound, but clashes with an earlier one."""


class StoreError(RetinueError):
    """The store cannot be read or written."""


class Refused(Exception):
    """The error with which a guard stops a task. The root task's answer is then its message."""


class Mistake(Exception):
    """A model asked for something that cannot be done. The message goes back to that model."""


class UnknownAgent(Mistake):
    """A model named an agent that it cannot reach."""


def missing_extra(feature: str, extra: str) -> ConfigError:
    """Make the error for a missing extra. It ends with the command, so that is easy to copy."""
    from retinue.core.installation import Installation

    command = Installation.find().command(extra)
    return ConfigError(f'{feature} needs the "{extra}"{_BEFORE_THE_COMMAND}{command}')


def without_install_command(error: Exception) -> str:
    """The error's text for a model or a remote caller.

    The command for a missing extra names this machine's folders, so it goes to the log instead.
    """
    told, _, command = str(error).partition(_BEFORE_THE_COMMAND)
    if not command:
        return str(error)
    _log_once(str(error))
    return f"{told} extra, and the log has the command that installs it"


@lru_cache  # or each row of a map would log it again
def _log_once(message: str) -> None:
    logging.getLogger("retinue").warning("%s", message)


def choices(given: str, valid: Iterable[str], most: int = 20) -> str:
    """Name the valid values, nearest first when there are too many to list."""
    names = list(valid)
    if not names:
        return "There are none."
    if len(names) > most:
        nearest = difflib.get_close_matches(given, names, n=most, cutoff=0)
        return f"The nearest of {len(names)}: {', '.join(nearest)}."
    near = difflib.get_close_matches(given, names, n=1)
    hint = f"Did you mean {near[0]}? " if near else ""
    return f"{hint}Valid: {', '.join(names)}."


class Diverged(AssertionError):
    """Ends a replay. As a failed assertion, nothing on its way takes it for a task's failure."""
