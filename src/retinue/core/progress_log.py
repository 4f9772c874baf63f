"""Progress for a file or a pipe, where nothing can be redrawn and so little should be said."""

import logging
import time

progress_log = logging.getLogger("retinue.progress")
"""The logger for progress lines. They are at INFO, which the command line shows."""

_FIRST_GAP_SECONDS = 15
_LONGEST_GAP_SECONDS = 3600


class Milestones:
    """Says when long work is due another line. Each gap is twice the last, so an hour has seven."""

    def __init__(self) -> None:
        self._gap = _FIRST_GAP_SECONDS
        self._next = time.monotonic() + self._gap

    def reached(self) -> bool:
        if (now := time.monotonic()) < self._next:
            return False
        self._gap = min(2 * self._gap, _LONGEST_GAP_SECONDS)
        self._next = now + self._gap
        return True
