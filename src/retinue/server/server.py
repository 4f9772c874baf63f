"""The server as its user holds it."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any, Self

from retinue.core.errors import ConfigError, missing_extra
from retinue.core.run import Run
from retinue.core.text import count
from retinue.core.threads import wait_for
from retinue.server.approvers import SETTING, Approvers
from retinue.server.settings import ServerSettings, Tokens
from retinue.team import Team

Message = MutableMapping[str, Any]


class Server:
    """A team as an HTTP service: an ASGI application that can also run by itself."""

    def __init__(
        self,
        team: Team,
        *,
        tokens: Mapping[str, str] | None = None,
        approvers: Mapping[str, Sequence[str]] | None = None,
        webhooks: Sequence[str] = (),
        webhook_secret: str | None = None,
        consumers: Sequence[Callable[[Run], object]] = (),
        concurrency: int = 500,
        queue: int = 10_000,
        drain: float = 20,
        upload_mb: int = 100,
        readers: int = 2_000,
        rate: str | None = "15000/5min",
        daily_cost: float | None = 1_000,
        daily_tokens: float | None = 1_000_000_000,
        cors: Sequence[str] = (),
    ) -> None:
        """Make a server for `team`, which must have a store.

        `tokens` maps owners' names to their tokens, and `approvers` maps a token's name to the
        owners whose approvals it may answer. They default to RETINUE_TOKENS and RETINUE_APPROVERS.
        Each run that comes to rest is posted to the `webhooks`, signed with `webhook_secret` or
        RETINUE_WEBHOOK_SECRET, and is given to the `consumers`.

        `concurrency` runs work at once, and `queue` more may wait. On stopping, it gives those at
        work `drain` seconds. `upload_mb` bounds one uploaded file.

        Each token may have `readers` streams open, start or resume runs at `rate`, and in one day
        spend `daily_cost` US dollars and `daily_tokens` model tokens. None lifts the last three.

        Pages of the origins in `cors`, such as "https://app.example", may call the server.
        """
        if not all(map(find_spec, ("fastapi_offline", "uvicorn", "prometheus_client", "cronsim"))):
            raise missing_extra("The server", "server")
        if not isinstance(team, Team):
            raise ConfigError(f"A server takes a Team, not a {type(team).__name__}.")
        from retinue.server.app import build_app
        from retinue.server.consumers import name_consumers
        from retinue.server.origins import checked_origins
        from retinue.server.service import Service
        from retinue.server.webhooks import secrets_in

        self._tokens = Tokens(os.environ.get("RETINUE_TOKENS", "") if tokens is None else tokens)
        rights = Approvers(
            os.environ.get("RETINUE_APPROVERS", "") if approvers is None else approvers,
            self._tokens.owners,
        )
        roster = team._runner.roster
        members = (m for each in roster.with_nested_teams() for m in each.members.values())
        if self._tokens and not rights and any(member.approvals for member in members):
            raise ConfigError(f"The team asks for approvals, and no token may give one. {SETTING}")
        webhook_secret = webhook_secret or os.environ.get("RETINUE_WEBHOOK_SECRET")
        roster.shared.secrets.update([*self._tokens.secrets, *secrets_in(webhook_secret or "")])
        named = name_consumers(
            [consumers] if callable(consumers) else consumers,
            [webhooks] if isinstance(webhooks, str) else webhooks,
            webhook_secret,
        )
        settings = ServerSettings(
            concurrency=concurrency,
            queue=queue,
            drain=drain,
            upload_mb=upload_mb,
            readers=readers,
            rate=rate,
            daily_cost=daily_cost,
            daily_tokens=daily_tokens,
            cors=checked_origins(cors),
        )
        self._service = Service(team, settings, self._tokens.owners, rights, named)
        self._app = build_app(self._service, self._tokens)

    def run(self, host: str = "127.0.0.1", port: int = 8000) -> None:
        """Serve on `host` and `port` until SIGTERM or Ctrl-C, and then drain.

        A second signal cuts the drain short.
        """
        if threading.current_thread() is not threading.main_thread():
            raise ConfigError("run() needs the main thread. Use `with server.background()`.")
        signals: list[int] = []

        def on_signal(number: int, _: object) -> None:
            signals.append(number)
            self._service.hurried = len(signals) > 1

        with ExitStack() as handlers, self.background(host, port) as url:
            for number in (signal.SIGTERM, signal.SIGINT):
                handlers.callback(signal.signal, number, signal.signal(number, on_signal))
            _collect_garbage_less_often()
            print(
                f"Serving on {url}, with the console there and the API's docs at {url}/docs",
                file=sys.stderr,
                flush=True,
            )
            while not signals:
                time.sleep(0.1)
            if working := len(self._service.dispatcher.working):
                wait = f"up to {self._service.settings.drain:g} s for {count(working, 'run')}"
                print(f"Waiting {wait}. What is left goes on at the next start.", file=sys.stderr)

    @contextmanager
    def background(self, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
        """Serve on `host` and `port` from another thread while the block lasts.

        Gives the server's URL. Port 0 picks a free one.
        """
        from retinue.server.listening import Listening, allow_many_open_files, bind, url_of

        allow_many_open_files()
        with bind(host, port, public=bool(self._tokens)) as listener:
            url, listening = url_of(listener), Listening(self._app, listener)
            wait_for(self._service.start())
            wait_for(listening.start())
            try:
                yield url
            finally:
                wait_for(self._service.stop())  # callers can still follow the runs that drain
                wait_for(listening.stop())

    async def __aenter__(self) -> Self:
        """For the lifespan of an application that mounts this one."""
        await self._service.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._service.stop()

    async def __call__(
        self,
        scope: Message,
        receive: Callable[[], Awaitable[Message]],
        send: Callable[[Message], Awaitable[None]],
    ) -> None:
        await self._app(scope, receive, send)


def _collect_garbage_less_often() -> None:
    """Under load, going over all that was imported again and again takes much of the time."""
    gc.freeze()
    gc.set_threshold(10_000)
