"""Putting the run's id on every line that Retinue logs."""

import logging
from contextvars import ContextVar

from retinue.core.events import Event
from retinue.tracing.lines import describe_event
from retinue.tracing.text import plain

logger = logging.getLogger("retinue")

current_run: ContextVar[str | None] = ContextVar("retinue_run", default=None)


def log_event(event: Event) -> None:
    if logger.isEnabledFor(logging.DEBUG) and (line := describe_event(event)):
        logger.debug("%s", plain(line), extra={"run": event.run})


def _name_the_run(record: logging.LogRecord) -> bool:
    if run := vars(record).setdefault("run", current_run.get()):
        record.msg, record.args = f"[{run}] {record.getMessage()}", None
    return True


logger.addFilter(_name_the_run)
