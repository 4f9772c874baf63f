"""Those who are told of each run that comes to rest: Python callbacks, and webhooks."""

import base64
import binascii
import hmac
import inspect
import json
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from functools import partial

import httpx2

from retinue.core.errors import ConfigError
from retinue.core.run import Run
from retinue.core.threads import in_thread
from retinue.server.names import id_from
from retinue.storage.service.deliveries import Delivery

Consumer = Callable[[Delivery], Awaitable[None]]
Callback = Callable[[Run], object]

_SHORTEST_SECRET = 16


class Undelivered(Exception):
    pass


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
        name = f"{_host_of(url)} ({id_from(url)[:8]})"  # the rest of a URL may hold a secret
        consumers[name] = Webhook(url, _signing_key(secret))
    return consumers


async def _call(callback: Callback, delivery: Delivery) -> None:
    outcome = await in_thread(callback, delivery.run)
    if inspect.isawaitable(outcome):
        await outcome


class Webhook:
    """Posts as the Standard Webhooks specification says, so that its libraries can verify."""

    def __init__(self, url: str, key: bytes) -> None:
        self._url, self._key = url, key
        self._tls = httpx2.create_ssl_context()

    async def __call__(self, delivery: Delivery) -> None:
        message = {
            "type": f"run.{delivery.run.status}",
            "timestamp": datetime.fromtimestamp(delivery.time, UTC).isoformat(),
            "owner": delivery.owner,
            "data": delivery.run.model_dump(mode="json"),
        }
        body, now = json.dumps(message).encode(), str(int(time.time()))
        signature = hmac.digest(self._key, f"{delivery.id}.{now}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": delivery.id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            async with (
                httpx2.AsyncClient(verify=self._tls, timeout=None, follow_redirects=False) as http,
                http.stream("POST", self._url, content=body, headers=headers) as reply,
            ):
                if not reply.is_success:
                    raise Undelivered(f"it answered {reply.status_code}")
        except httpx2.HTTPError as error:  # its text may quote the URL
            raise Undelivered(type(error).__name__) from None


def _host_of(url: str) -> str:
    try:
        parsed = httpx2.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host:
            return parsed.host
    except (httpx2.InvalidURL, TypeError):
        pass
    raise ConfigError("A webhook is a URL such as https://example.com/hooks/retinue.")


def _signing_key(secret: str | None) -> bytes:
    advice = "Make one with: export RETINUE_WEBHOOK_SECRET=whsec_$(openssl rand -base64 32)"
    if not secret:
        raise ConfigError(f"Webhooks are signed, and need a secret. {advice}")
    encoded = secret.removeprefix("whsec_")
    try:
        key = secret.encode() if encoded == secret else base64.b64decode(encoded, validate=True)
    except (binascii.Error, ValueError):
        raise ConfigError(f"What follows whsec_ in the secret must be base64. {advice}") from None
    if len(key) < _SHORTEST_SECRET:
        raise ConfigError(f"The webhook secret needs at least {_SHORTEST_SECRET} bytes. {advice}")
    return key
