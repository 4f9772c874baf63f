"""Posting results as the Standard Webhooks specification says, so its libraries can verify them."""

import base64
import hmac
import json
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime

import httpx2

from retinue.core.errors import ConfigError
from retinue.core.retry_after import asked_delay
from retinue.server.names import id_from
from retinue.storage.service.deliveries import Delivery

logger = logging.getLogger("retinue")

_PREFIX = "whsec_"
_SHORTEST_KEY = 16
_ADVICE = "Make one with: export RETINUE_WEBHOOK_SECRET=whsec_$(openssl rand -base64 32)"
_UNDER_LOAD = (429, 502, 504)


class Undelivered(Exception):
    def __init__(self, cause: str, pause: float | None = None) -> None:
        super().__init__(cause)
        self.pause = pause
        """Set if the endpoint is to be sent nothing for a while, and at least so many seconds."""


class EndpointGone(Exception):
    """It wants no more messages."""


class Webhook:
    def __init__(self, url: str, secret: str | None) -> None:
        self.name = f"{_host_of(url)} ({id_from(url)[:8]})"  # the rest of a URL may hold a secret
        if not secret:
            raise ConfigError(f"Webhooks are signed, and need a secret. {_ADVICE}")
        self._url, self._keys = url, [key for each in secrets_in(secret) for key in _keys(each)]
        self._tls = httpx2.create_ssl_context()

    async def __call__(self, delivery: Delivery) -> None:
        message = {
            "type": f"run.{delivery.run.status}",
            "timestamp": datetime.fromtimestamp(delivery.time, UTC).isoformat(),
            "owner": delivery.owner,
            "data": delivery.run.model_dump(mode="json"),
        }
        body, now = json.dumps(message).encode(), str(int(time.time()))
        signed = f"{delivery.id}.{now}.".encode() + body
        signatures = (base64.b64encode(hmac.digest(key, signed, "sha256")) for key in self._keys)
        headers = {
            "content-type": "application/json",
            "webhook-id": delivery.id,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(f"v1,{each.decode()}" for each in signatures),
        }
        try:
            async with (
                httpx2.AsyncClient(verify=self._tls, timeout=None, follow_redirects=False) as http,
                http.stream("POST", self._url, content=body, headers=headers) as reply,
            ):
                _check_accepted(reply)
        except httpx2.HTTPError as error:  # its text may quote the URL
            raise Undelivered(type(error).__name__) from None


def secrets_in(setting: str) -> list[str]:
    """While a secret is being replaced, the setting has the new and the old one."""
    several = setting.split()
    return several if several and all(s.startswith(_PREFIX) for s in several) else [setting]


def _check_accepted(reply: httpx2.Response) -> None:
    if reply.status_code == 410:
        raise EndpointGone
    if not reply.is_success:
        asked = asked_delay(reply.headers)
        pause = asked if asked or reply.status_code in _UNDER_LOAD else None
        raise Undelivered(f"it answered {reply.status_code}", pause)


def _host_of(url: str) -> str:
    with suppress(httpx2.InvalidURL, TypeError):
        parsed = httpx2.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host:
            return parsed.host
    raise ConfigError("A webhook is a URL such as https://example.com/hooks/retinue.")


def _keys(secret: str) -> list[bytes]:
    """The official libraries decode a secret that has no prefix, and other receivers do not."""
    if secret.startswith(_PREFIX):
        encoded = secret.removeprefix(_PREFIX).rstrip("=")
        try:
            key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        except ValueError:
            raise ConfigError(
                f"What follows {_PREFIX} in the secret must be base64. {_ADVICE}"
            ) from None
        return [_long_enough(key)]
    plain = _long_enough(secret.encode())
    with suppress(ValueError):
        # A signature by a much shorter key would let that part of the secret be guessed.
        if len(decoded := base64.b64decode(secret + "==")) >= _SHORTEST_KEY * 3 // 4:
            return [plain, decoded]
    logger.warning("Standard Webhooks libraries cannot read the webhook secret. %s", _ADVICE)
    return [plain]


def _long_enough(key: bytes) -> bytes:
    if len(key) < _SHORTEST_KEY:
        raise ConfigError(f"The webhook secret needs at least {_SHORTEST_KEY} bytes. {_ADVICE}")
    return key
