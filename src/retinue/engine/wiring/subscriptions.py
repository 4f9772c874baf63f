"""Python callbacks on topics. Each has a thread of its own, so none can hold up a run."""

import inspect
import logging
import queue
import threading
from collections.abc import Callable
from typing import Any

from retinue.core.events import Event, MessageSent
from retinue.core.threads import wait_for

logger = logging.getLogger("retinue")

_MOST_WAITING = 10_000


class Subscriptions:
    def __init__(self) -> None:
        self._inboxes: dict[queue.SimpleQueue[MessageSent | None], str] = {}

    def add(self, topic: str, callback: Callable[[Any], object]) -> Callable[[], None]:
        inbox: queue.SimpleQueue[MessageSent | None] = queue.SimpleQueue()
        self._inboxes[inbox] = topic
        threading.Thread(target=_serve, args=(inbox, callback), daemon=True).start()

        def unsubscribe() -> None:
            self._inboxes.pop(inbox, None)
            inbox.put(None)

        return unsubscribe

    def topics(self) -> list[str]:
        return list(self._inboxes.copy().values())

    def deliver(self, event: Event) -> None:
        if not isinstance(event, MessageSent):
            return
        for inbox, topic in self._inboxes.copy().items():
            if topic == event.topic and inbox.qsize() < _MOST_WAITING:
                inbox.put(event)
            elif topic == event.topic:
                logger.warning("A subscriber to %r is too far behind, and missed a message.", topic)


def _serve(inbox: queue.SimpleQueue[MessageSent | None], callback: Callable[[Any], object]) -> None:
    while message := inbox.get():
        try:
            if inspect.iscoroutine(outcome := callback(message)):
                wait_for(outcome)
        except Exception:
            logger.exception(
                "A subscriber to %r failed.", message.topic, extra={"run": message.run}
            )
