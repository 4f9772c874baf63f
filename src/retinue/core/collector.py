"""Keeping the garbage collector from going over many live objects again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

_RARER = 20


@contextmanager
def collector_paused() -> Iterator[None]:
    """What an import makes lives for good, so it goes straight to the oldest generation."""
    if not gc.isenabled() or gc.get_freeze_count():  # the application manages the collector
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.enable()


class _RareFullCollections:
    """While any thread is inside, full collections are rarer. Young objects are collected as ever.

    Each subtask in flight holds hundreds of objects. As a wide plan starts, they would set off one
    full collection after another, none of which finds any garbage.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._usual = Lock(), 0, 0

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside == 1:
                young, middle, self._usual = gc.get_threshold()
                gc.set_threshold(young, middle, self._usual * _RARER)

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            young, middle, old = gc.get_threshold()
            if not self._inside and old == self._usual * _RARER:  # else the application has set it
                gc.set_threshold(young, middle, self._usual)


rare_full_collections = _RareFullCollections()
