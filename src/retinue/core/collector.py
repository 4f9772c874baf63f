"""Keeping the garbage collector from going over many live objects again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

_BUSY_THRESHOLD = 50_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause collection for an import, and move all that it made to the oldest generation."""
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


class _RareCollections:
    """While any thread is inside, garbage is collected only after many more objects than usual.

    Each subtask in flight holds hundreds of objects, which its end frees. As a wide plan starts,
    they would set off one collection after another, none of which finds any garbage.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._usual = Lock(), 0, 0

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if 0 < (threshold := gc.get_threshold()[0]) < _BUSY_THRESHOLD:
                self._usual = threshold
                gc.set_threshold(_BUSY_THRESHOLD)

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside and self._usual and gc.get_threshold()[0] == _BUSY_THRESHOLD:
                gc.set_threshold(self._usual)


rare_collections = _RareCollections()
