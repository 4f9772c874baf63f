"""Timeouts that keep nothing alive once they are over."""

import asyncio
import contextvars


def set_timeout(timer: asyncio.Timeout, when: float | None) -> None:
    """Make the timer expire at that time of the loop's clock.

    A cancelled timer stays in the loop for a long while, and with it the context that it was set
    in. A step's context holds all of its run, so the timer is set in an empty one.
    """
    contextvars.Context().run(timer.reschedule, when)
