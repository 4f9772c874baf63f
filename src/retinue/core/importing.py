"""Importing large packages without the garbage collector going over them again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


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
