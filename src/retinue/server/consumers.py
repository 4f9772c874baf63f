"""Those who are told of each run that comes to rest: Python callbacks, and webhooks."""

import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from retinue.core.errors import ConfigError
from retinue.core.run import Run
from retinue.core.threads import in_thread
from retinue.server.webhooks import Webhook
from retinue.storage.service.deliveries import Delivery

Consumer = Callable[[Delivery], Awaitable[None]]
Callback = Callable[[Run], object]


def name_consumers(
    callbacks: Sequence[Callback], webhooks: Sequence[str], secret: str | None
) -> dict[str, Consumer]:
    """Each has a name that is the same after a restart, and that is safe to store and log."""
    consumers: dict[str, Consumer] = {}
    seen = Counter[str]()
    for callback in callbacks:
        if not callable(callback):
            raise ConfigError(f"A consumer is a function that takes a run, not {callback!r}.")
        named = callback if hasattr(callback, "__qualname__") else type(callback)
        name = f"{getattr(named, '__module__', None) or 'builtins'}:{named.__qualname__}"
        seen[name] += 1
        consumers[name if seen[name] == 1 else f"{name} {seen[name]}"] = partial(_call, callback)
    for url in webhooks:
        webhook = Webhook(url, secret)
        consumers[webhook.name] = webhook
    return consumers


async def _call(callback: Callback, delivery: Delivery) -> None:
    outcome = await in_thread(callback, delivery.run)
    if inspect.isawaitable(outcome):
        await outcome
