"""The items of a checklist that code decides: commands and functions."""

from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from retinue.core.errors import ConfigError, Mistake
from retinue.core.guards import asks_who
from retinue.core.plan import command_in
from retinue.core.text import clip, storable
from retinue.core.threads import call_either
from retinue.engine.prompts.cutting import cut
from retinue.engine.steps.user_code import UserCode

_MOST_OUTPUT = 6_000
_STRICT = '[ "$BASH" ] && set -o pipefail; '  # or "pytest | tail" could never fail


async def failed_checks(code: UserCode, answer: str) -> list[str]:
    """List the checks that fail, each with why. Raises `ConfigError` if one cannot be tried."""
    step, created = code.step, code.step.task.created
    failed = []
    async with step.clock():
        for item in created.checklist:
            if (command := command_in(item)) and (output := await _failure_of(code, command)):
                failed.append(f"{item}\n{cut(output, _MOST_OUTPUT)}")
        for reference, about in (created.checks or {}).items():
            if why := await _objection(code, step.view.roster.check(reference), answer):
                failed.append(f"{about} ({clip(storable(why), _MOST_OUTPUT)})")
    return failed


async def _failure_of(code: UserCode, command: str) -> str | None:
    """Run a command, and return its output if it fails.

    It gets a sandbox of its own, so that only saved work counts and what it writes is dropped.
    """
    from retinue.toolkit.python.interpreter import NO_SHELL
    from retinue.toolkit.python.session import PythonSession

    async with aclosing(PythonSession(code.step.view.roster.settings.python)) as session:
        try:
            await session.run_command(_STRICT + command, code.step.workspace(), saves=False)
        except Mistake as failure:
            if str(failure) == NO_SHELL:
                raise ConfigError(NO_SHELL) from None
            return str(failure)
    return None


async def _objection(code: UserCode, check: Callable[..., Any], answer: str) -> str | None:
    try:
        async with code.running("hook"):
            said = await call_either(
                check, answer, *([await code.caller()] if asks_who(check) else [])
            )
    except AssertionError as failure:
        return str(failure) or "an assertion failed"
    except Exception as error:  # an agent's work may well be what it could not open or parse
        return f"it raised {type(error).__name__}: {error}"
    if isinstance(said, str):
        return said or "it gave an empty text"
    # A list of faults, or an exit status of 1, is true as well. The second name is NumPy's.
    if said is not None and type(said).__name__ not in ("bool", "bool_"):
        raise ConfigError(
            f"a function returned a {type(said).__name__}. It must return True, False, None or a "
            "text that says what is wrong."
        )
    # A function that only asserts gives None. From a lambda, it is a search that found nothing.
    only_asserts = said is None and getattr(check, "__name__", "") != "<lambda>"
    return None if only_asserts or said else "it is not so"
