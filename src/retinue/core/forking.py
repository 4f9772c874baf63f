"""Keeping objects that hold threads or connections usable when their process forks."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")


class _Hooks(NamedTuple):
    before: Callable[[Any], object] | None
    in_parent: Callable[[Any], object] | None
    in_child: Callable[[Any], object]


_registered = WeakKeyDictionary[object, _Hooks]()
_forking: list[tuple[object, _Hooks]] = []


def around_fork(
    holder: T,
    *,
    before: Callable[[T], object] | None = None,
    in_parent: Callable[[T], object] | None = None,
    in_child: Callable[[T], object],
) -> None:
    """Register hooks as `os.register_at_fork` does, but only for as long as `holder` lives."""
    _registered[holder] = _Hooks(before, in_parent, in_child)


def _before() -> None:
    held = (reference() for reference in _registered.keyrefs())
    for holder, hooks in [(each, _registered[each]) for each in held if each is not None]:
        if hooks.before:
            hooks.before(holder)
        _forking.append((holder, hooks))


def _after(in_child: bool) -> None:
    while _forking:
        holder, hooks = _forking.pop()
        if hook := hooks.in_child if in_child else hooks.in_parent:
            hook(holder)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=lambda: _after(False), after_in_child=lambda: _after(True)
    )
