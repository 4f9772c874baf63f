"""The one table of a team's shared keys. `state` gives types and reducers; `context`, grants."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin, get_type_hints

from langchain_core.messages import HumanMessage
from langgraph.channels import BaseChannel, BinaryOperatorAggregate, DeltaChannel, LastValue
from langgraph.errors import EmptyChannelError
from langgraph.graph import StateGraph
from langgraph.types import Overwrite
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from typing_extensions import is_typeddict

from retinue.core.errors import ConfigError
from retinue.core.sharing import ContextKey, ContextKeys
from retinue.core.validation import describe
from retinue.core.values import with_small_integers

OWN_KEYS = ("agent", "route", "tasks", "questions", "usage", "context", "run", "cursor", "due")
"""The keys of the team graph's state, beside `messages`."""

# LangGraph keeps these names for itself.
_RESERVED = ("messages", "configurable", "checkpoint_id", "checkpoint_ns")


class SharedKeys(ContextKeys):
    """The journal holds each value as JSON, and the graph's state holds it as its declared type."""

    def __init__(self, state: Any, context: Mapping[str, ContextKey]) -> None:
        hints = _fields(state) if state is not None else {}
        declared = StateGraph(state).channels if state is not None else {}
        # A field with no channel, such as `RemainingSteps`, is one that LangGraph fills in.
        self.hints = {key: hint for key, hint in hints.items() if key in declared}
        """The fields of `state`, as they were declared."""
        self._types = {key: _adapter(key, hint) for key, hint in self.hints.items()}
        self._bare_types = {key: _adapter(key, _unannotated(h)) for key, h in self.hints.items()}
        is_a_class = state is not None and not is_typeddict(state)
        self._whole: TypeAdapter[Any] | None = TypeAdapter(state) if is_a_class else None
        self._has_messages = is_a_class and "messages" in get_type_hints(state)
        self._reducers: dict[str, BaseChannel[Any, Any, Any]] = {
            key: declared[key] for key in self.hints if not isinstance(declared[key], LastValue)
        }
        keys = dict(context)
        for key in self.hints:
            grants = context.get(key, ContextKey(read=()))
            if not isinstance(declared[key], LastValue | BinaryOperatorAggregate | DeltaChannel):
                kind = type(declared[key]).__name__
                raise ConfigError(f"every field is stored, so {key} cannot be a channel {kind}")
            if grants.reducer:
                raise ConfigError(f"{key} is a field of state, so declare its reducer there")
            fold = functools.partial(self._fold, key) if key in self._reducers else None
            keys[key] = dataclasses.replace(grants, reducer=fold)
        super().__init__(keys)
        others = (key for key in context if key.isidentifier() and not key.startswith("_"))
        self.channels = {k: Any for k in others if k not in (*OWN_KEYS, *_RESERVED)} | self.hints
        """The keys that stand at the top level of the graph's state, with their types."""

    def checked(self, given: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
        """The `known` values, with those `given` as `state` validates them, and its defaults.

        Those known are stored ones, which a validator does not change again. Raises `ValueError`.
        """
        fields = {key: given[key] for key in self.hints if key in given}
        if self._whole:
            others = {key: self.typed(key, known[key]) for key in self.hints if key in known}
            messages = {"messages": [HumanMessage("")]} if self._has_messages else {}
            try:
                whole = self._whole.validate_python({**others, **fields, **messages}, by_name=True)
            except ValidationError as error:
                raise ValueError(describe(error)) from None
            fields = {key: getattr(whole, key) for key in self.hints}
        else:
            fields = self._empty_values() | {k: self._checked(k, v) for k, v in fields.items()}
        new = {key: value for key, value in fields.items() if key in given or key not in known}
        return {**known, **given, **new}

    def is_same(self, value: Any, stored: Any) -> bool:
        """Whether a value in the graph's state is the stored one."""
        plain = to_jsonable_python(value, by_alias=False, serialize_unknown=True)
        return bool(with_small_integers(plain) == with_small_integers(stored))

    def typed(self, key: str, value: Any) -> Any:
        """A stored value as its field's type. What is added through a reducer may be of another."""
        try:
            return self._bare_types[key].validate_python(value, strict=False, by_name=True)
        except (KeyError, TypeError, ValidationError):  # a discriminator may raise TypeError
            return value

    def is_reduced_by_graph(self, key: str) -> bool:
        return key in self._reducers

    def update_between(self, key: str, before: Any, after: Any, writes: Sequence[Any]) -> Any:
        """Find one update with which the key's reducer turns `before` into `after`, if any."""
        if not writes:
            return None
        try:
            update = self.typed(key, self[key].value(writes))
            reduced = self._fold(key, _json(before), _json(update))
        except Exception:  # not every reducer can combine two writes
            return None
        return update if reduced == _json(after) else None

    def write_between(self, key: str, before: Any, after: Any) -> Any:
        """The write that turns `before` into `after`. Under a reducer it is only what was added."""
        if not self[key].reducer:
            return after
        old, new = _json(before), _json(after)
        with suppress(Exception):  # the reducer may not take what is tried
            is_a_sequence = isinstance(old, list | str)
            added = (
                new[len(old) :] if is_a_sequence else new if isinstance(old, dict) else new - old
            )
            if self[key].value([old, added]) == new:
                return added
        return Overwrite(after)

    def _fold(self, key: str, value: Any, write: Any) -> Any:
        channel = self._reducers[key].from_checkpoint(self.typed(key, value))
        channel.update([self.typed(key, write)])
        return _json(channel.get())

    def _checked(self, key: str, value: Any) -> Any:
        try:
            return self._types[key].validate_python(value, by_name=True)
        except ValidationError as error:
            raise ValueError(f"{key}: {describe(error)}") from None

    def _empty_values(self) -> dict[str, Any]:
        """Return the value that each reducer starts from, such as [] or 0, where there is one."""
        empty = {}
        for key, channel in self._reducers.items():
            try:
                empty[key] = channel.get()
            except EmptyChannelError:
                continue
        return empty


def _json(value: Any) -> Any:
    return to_jsonable_python(value, by_alias=False)


def _fields(state: Any) -> dict[str, Any]:
    if is_typeddict(state):
        names = [*state.__annotations__]
    elif isinstance(state, type) and issubclass(state, BaseModel):
        names = [*state.model_fields]
    elif isinstance(state, type) and dataclasses.is_dataclass(state):
        names = [field.name for field in dataclasses.fields(state)]
    else:
        raise ConfigError(f"give a TypedDict, a dataclass or a Pydantic model, not {state!r}")
    if taken := [name for name in names if name in OWN_KEYS]:
        raise ConfigError(f"the team's own state has a key {taken[0]!r}. Rename your field")
    try:
        hints = get_type_hints(state, include_extras=True)
    except NameError as error:
        raise ConfigError(f"a field's type cannot be found: {error}") from None
    return {name: _bare(hints[name]) for name in names if name != "messages"}


def _bare(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) in (Required, NotRequired) else hint


def _unannotated(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint


def _adapter(key: str, hint: Any) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(hint)
    except PydanticUserError as error:
        cause = error.message.partition("\n")[0].partition(". Set")[0]
        raise ConfigError(
            f"the field {key} must be one that can be stored as JSON: {cause}"
        ) from None
