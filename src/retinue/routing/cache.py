"""The folder of cached fits. This module needs none of the routing extra."""

import shutil
from contextlib import suppress
from pathlib import Path

from retinue.core.cache import cache_folder


def folder() -> Path:
    return cache_folder() / "routing"


def clear() -> None:
    """Delete every cached fit, since each holds the vectors of learned examples. Blocks."""
    while folder().exists():
        with suppress(FileNotFoundError):  # another process removed a file first
            shutil.rmtree(folder())
