"""Hooks on the HTTP clients under a chat model, for what no provider's class has a setting for.

They are httpx's own `event_hooks`. But no SDK offers its client in public, so it is found by a
search of the model's attributes. `test_wire_bounds.py` and `test_forked_models.py` fail if a
library moves what is private here.
"""

import os
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, suppress
from typing import Any
from weakref import WeakSet

from retinue.models.bounds import Meter
from retinue.models.cancelling import in_a_call, stop_if_cancelled
from retinue.models.echo import current_exchange

_DEPTH = 4
_SLICE_BYTES = 4_096  # how much more of a stream is read once its call is cancelled
_CREDENTIAL = re.compile("KEY|TOKEN|SECRET|PASSWORD|_ORG|PROJECT")
_PLAIN_HEADERS = ("host", "content-", "accept", "connection", "transfer-encoding")

_watched: WeakSet[Any] = WeakSet()
_parents_connections: list[object] = []  # kept, since collecting one may close it


def http_clients(model: object) -> list[Any]:
    """The async clients of httpx or httpx2 that the model calls through."""
    return list({id(client): client for client in _search(model, "async_client", _DEPTH)}.values())


def transports_of(client: Any) -> list[Any]:
    """The client's own transport and those of its proxies."""
    return [each for each in (client._transport, *client._mounts.values()) if each]


def watch_clients(model: object) -> None:
    """Bound the replies to Retinue's calls, and keep a forked child off these connections."""
    for client in http_clients(model):
        if client not in _watched:
            _watched.add(client)
            client.event_hooks["response"].insert(0, _meter)  # before any hook that reads it


def withhold_credentials(model: object, key: str, settings: Mapping[str, Any]) -> None:
    """Send what the user named, and none of what an SDK takes from the environment."""
    options = {**settings, **(settings.get("client_kwargs") or {})}
    headers = {**(options.get("default_headers") or {}), **(options.get("headers") or {})}
    named = {key, f"Bearer {key}", *headers.values()}
    ambient = _ambient_credentials() - {"", *named, *(value.partition(" ")[2] for value in named)}

    async def withhold(request: Any) -> None:
        for name, value in list(request.headers.items()):
            if name.startswith(_PLAIN_HEADERS) or not ambient & {value, value.partition(" ")[2]}:
                continue
            if name == "authorization":
                request.headers[name] = f"Bearer {key}"
            else:
                del request.headers[name]

    for client in http_clients(model):
        client.event_hooks["request"].append(withhold)


def _ambient_credentials() -> set[str]:
    found = set()
    for name, value in os.environ.items():
        if name.endswith("_CUSTOM_HEADERS"):
            found |= {line.partition(":")[2].strip() for line in value.split("\n")}
        elif _CREDENTIAL.search(name):
            found |= {value, value.strip()}
    return found


async def _meter(response: Any) -> None:
    """Count the body after it is decompressed, and stop reading it when the call is cancelled."""
    if not in_a_call():  # a user's own client also serves their own calls
        return

    async def counted(*args: Any, **options: Any) -> AsyncIterator[bytes]:
        vars(response).pop("aiter_bytes", None)
        meter, exchange = Meter(), current_exchange.get()
        try:
            async with aclosing(response.aiter_bytes(*args, **options)) as parts:
                async for part in parts:
                    meter.count_bytes(part)
                    if exchange and exchange.body is not None:
                        exchange.body += part
                    for lines in _slices(part):
                        stop_if_cancelled()
                        yield lines
        finally:
            await response.aclose()

    response.aiter_bytes = counted


def _slices(part: bytes) -> Iterator[bytes]:
    """Cut only after a line, because some SDKs copy all of a line again for each of its parts."""
    start = 0
    while start < len(part):
        end = part.find(b"\n", start + _SLICE_BYTES) + 1 or len(part)
        yield part[start:end]
        start = end


def _leave_connections_to_the_parent() -> None:
    """A pool has no public way to forget its connections without closing them."""
    for client in _watched:
        with suppress(AttributeError):
            for transport in transports_of(client):
                if pool := getattr(transport, "_pool", None):
                    _parents_connections.append((pool._connections, pool._requests))
                    pool._connections, pool._requests = [], []


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_connections_to_the_parent)


def _search(holder: object, word: str, depth: int) -> Iterator[Any]:
    if any(kind.__name__ == "AsyncClient" for kind in type(holder).__mro__) and isinstance(
        getattr(holder, "event_hooks", None), dict
    ):
        yield holder
        return
    names = [*dir(holder), *getattr(type(holder), "__private_attributes__", ())] if depth else []
    for name in names:
        if name.endswith(word):
            with suppress(Exception):  # a property, which may fail in any way
                yield from _search(getattr(holder, name), "client", depth - 1)
