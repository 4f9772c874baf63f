"""A run's dependencies. They live in this process alone, and no journal holds them."""

import asyncio
import copy
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from retinue.core.caller import Caller, idempotency_key
from retinue.core.errors import InputError
from retinue.core.names import SUPERVISOR
from retinue.core.record import ROOT, RunRecord
from retinue.core.threads import call_either
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.wiring.shared_keys import SharedKeys

MakeDeps = Callable[..., Any] | None


class Dependencies:
    """The dependencies that were `given`, or else what the team's function makes on demand."""

    def __init__(self, given: Any, make: MakeDeps, caller: Callable[[], Caller]) -> None:
        self._value, self._make, self._caller = given, make if given is None else None, caller
        self._making = asyncio.Lock()

    async def get(self) -> Any:
        async with self._making:
            if self._make:
                try:
                    self._value, self._make = await call_either(self._make, self._caller()), None
                except Exception as error:
                    cause = f"{type(error).__name__}: {error}"
                    raise TaskEnded("failed", f"the team's deps function raised {cause}") from error
        return self._value


def run_caller(run: str, user: str | None, thread: str, context: Mapping[str, Any]) -> Caller:
    """The caller of a run as a whole, which has no workspace."""
    shared = MappingProxyType(copy.deepcopy(dict(context)))
    return Caller(run, ROOT, SUPERVISOR, idempotency_key(run, ROOT), {}, user, thread, shared)


def caller_of(record: RunRecord, keys: SharedKeys) -> Caller:
    shared = {key: keys.typed(key, value) for key, value in keys.values_in(record).items()}
    return run_caller(record.id, record.started.user, record.started.thread, shared)


def check_given_again(record: RunRecord, given: Any, make: MakeDeps) -> None:
    if record.has_deps and given is None and make is None:
        raise InputError(
            f"Run {record.id} was given deps, which are never stored. Give them again, as "
            "resume(deps=) or a graph's context=, or let Team(deps=f) make them."
        )
