"""A process's way into a cluster: its PostgreSQL store, its registry and Temporal."""

import asyncio
import logging
import os
import re
import socket
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from retinue.core.errors import ConfigError, missing_extra
from retinue.core.text import one_line
from retinue.storage.store import Store

if TYPE_CHECKING:
    from temporalio.client import Client
    from temporalio.runtime import Runtime

_DEFAULT_ADDRESS = "localhost:7233"
_CONNECT_SECONDS = 10


class Membership:
    def __init__(self, store: Store, cluster: str) -> None:
        if not (find_spec("temporalio") and find_spec("psycopg")):
            raise missing_extra("engine: temporal", "temporal")
        from retinue.storage.postgres.registry import Registry
        from retinue.storage.postgres.store import PostgresStore

        if not isinstance(store, PostgresStore):
            raise ConfigError(
                "engine: temporal keeps its runs in PostgreSQL, where workers can reach them. "
                "Set RETINUE_STORE, or store= in Python, to a postgresql:// URL."
            )
        self.store, self.registry = store, Registry(store, cluster)
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self._client: Client | None = None

    async def temporal(self) -> "Client":
        """Temporal's own variables and profiles apply: address, namespace, API key and TLS."""
        if self._client is None:
            from temporalio.client import Client
            from temporalio.envconfig import ClientConfig

            options: dict[str, Any] = {**ClientConfig.load_client_connect_config()}
            options["runtime"] = _runtime()
            address = options.setdefault("target_host", _DEFAULT_ADDRESS)
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    self._client = await _with_its_namespace(await Client.connect(**options))
            except ConfigError:
                raise
            except (RuntimeError, ValueError, TimeoutError) as error:
                raise _cannot_connect(address, str(error) or "it does not answer") from None
        return self._client


def _cannot_connect(address: str, cause: str) -> ConfigError:
    if re.search("unauthenticated|unauthorized|permission|jwt", cause, re.IGNORECASE):
        advice = "It refuses the credentials. Check TEMPORAL_API_KEY and TEMPORAL_NAMESPACE."
    elif re.search("tls|certificate|handshake|invalidcontenttype|frame_size", cause, re.IGNORECASE):
        advice = "TLS fails. Check TEMPORAL_TLS, and the certificates that it goes with."
    else:
        advice = "Start it, as with `temporal server start-dev`, or set TEMPORAL_ADDRESS."
    return ConfigError(f"Cannot reach Temporal at {address}. {advice} ({one_line(cause, 400)})")


async def _with_its_namespace(client: "Client") -> "Client":
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
    from temporalio.service import RPCError, RPCStatusCode

    try:
        request = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(request)
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            raise ConfigError(
                f"Temporal has no namespace {client.namespace!r}. Create it, or set "
                "TEMPORAL_NAMESPACE."
            ) from None
        if error.status == RPCStatusCode.UNAUTHENTICATED:
            raise RuntimeError(f"Unauthenticated: {error}") from None
    return client


@cache
def _runtime() -> "Runtime":
    """Temporal's default prints to stdout, and warns of each takeover."""
    from temporalio import runtime

    logs = runtime.LoggingConfig(
        runtime.TelemetryFilter(core_level="ERROR", other_level="ERROR"),
        runtime.LogForwardingConfig(logging.getLogger("temporalio")),
    )
    return runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=logs))
