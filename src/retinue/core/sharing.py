"""The keys of the shared context: who may use each, and how parallel writes combine."""

import functools
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal

from retinue.core.agent import Words
from retinue.core.events import ContextWritten
from retinue.core.record import RunRecord
from retinue.core.validation import settings

Reducer = Callable[[Any, Any], Any]

# Each takes all the writes at once, so that a thousand of them cost no more than their size.
_REDUCERS: dict[str, Callable[[Sequence[Any]], Any]] = {
    "append": lambda writes: [x for w in writes for x in (w if isinstance(w, list) else [w])],
    "merge": lambda writes: {key: value for w in writes for key, value in w.items()},
    "sum": sum,
    "max": max,
    "min": min,
}


@settings
class ContextKey:
    _: KW_ONLY
    description: str = ""
    read: Words = ("all",)
    write: Words = ()
    """The agents that may write the key, and so may also read it."""
    reducer: Literal["append", "merge", "sum", "max", "min"] | Reducer | None = None
    """How writes combine. With no reducer, writing over a value that one has not seen conflicts."""

    def value(self, writes: Sequence[Any]) -> Any:
        if not writes:
            return None
        if self.reducer is None:
            return writes[-1]
        if isinstance(self.reducer, str):
            return _REDUCERS[self.reducer](writes)
        # On copies, since a reducer may change what it is given.
        return functools.reduce(self.reducer, json.loads(json.dumps(writes)))

    def after(self, writes: Iterable[ContextWritten], *earlier: Any) -> Any:
        """The key's value after these writes, starting from its `earlier` value if it had one."""
        parts = [*earlier]
        for write in writes:
            if write.replaces:
                parts.clear()
            parts.append(write.value)
        return self.value(parts)


class ContextKeys(dict[str, ContextKey]):
    """A team's shared keys, by name."""

    def value_in(self, record: RunRecord, key: str) -> Any:
        """The key's value in the run. Each write is combined once, however often it is read."""
        writes = record.context.get(key, [])
        count, value = record.context_values.get(key, (0, None))
        if count < len(writes):
            earlier = [value] if count else []
            value = self.get(key, ContextKey()).after(writes[count:], *earlier)
            record.context_values[key] = len(writes), value
        return value

    def values_in(self, record: RunRecord) -> dict[str, Any]:
        return {key: self.value_in(record, key) for key in [*record.context]}
