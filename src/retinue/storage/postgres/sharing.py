"""What a shared journal needs of PostgreSQL: a write lock for each run, and news of commits."""

import asyncio
import json
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import psycopg

from retinue.core.events import Event, LiveEvent, Progress, Token
from retinue.core.gate import Gate
from retinue.core.run import RunSummary
from retinue.core.text import as_json, clip
from retinue.storage.postgres.errors import RunOver
from retinue.storage.postgres.link import LOSE_IF_STALLED, Link, execute
from retinue.storage.rows import Execute, read_events, write_events, write_key

T = TypeVar("T")
Append = Callable[[Sequence[LiveEvent], Sequence[Event], RunSummary | None], Awaitable[None]]
Follower = Callable[[int, LiveEvent | None], object]

_CONNECTIONS = 4
_PATIENCE_SECONDS = 15
_LARGEST_NOTICE = 7_999
_TOKEN_PIECE = 500


class Sharing:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._idle: list[psycopg.Connection[Any]] = []
        self._gate = Gate(_CONNECTIONS)
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "retinue-sharing")
        self._followers: dict[str, dict[object, Follower]] = {}
        self._listener: threading.Thread | None = None

    async def read(self, run: str, after: int) -> list[Event]:
        async with self._begun(lambda execute: read_events(execute, run, after)) as (news, _):
            return news

    async def send_tokens(self, run: str, after: int, tokens: Sequence[LiveEvent]) -> None:
        async with self._begun(lambda execute: _send_tokens(execute, run, after, tokens)):
            return

    @asynccontextmanager
    async def locked(self, run: str, after: int) -> AsyncIterator[tuple[list[Event], Append]]:
        """Gives the events past `after`, and what appends the next ones and lets go."""

        def lock(execute: Execute) -> list[Event]:
            execute(f"BEGIN; SELECT pg_advisory_xact_lock({write_key(run):d})")
            if after and not execute("SELECT 1 FROM events WHERE run = ? AND seq = ?", run, after):
                raise RunOver(f"Run {run} was deleted.")
            return read_events(execute, run, after)

        def commit(
            tokens: Sequence[LiveEvent], batch: Sequence[Event], summary: RunSummary | None
        ) -> None:
            _send_tokens(execute, run, after + len(news), tokens)
            write_events(execute, run, batch, summary)
            if batch:
                execute("SELECT pg_notify('retinue', ?)", json.dumps([run, batch[-1].seq]))
            execute("COMMIT")

        async with self._begun(lock) as (news, execute):
            yield news, partial(self._do, commit)

    @contextmanager
    def notices(self, run: str, follower: Follower) -> Iterator[None]:
        """Call back, on this loop, with the number of each commit's last event and with tokens."""
        key, loop = object(), asyncio.get_running_loop()
        followers = self._followers.setdefault(run, {})
        followers[key] = lambda seq, token: loop.call_soon_threadsafe(follower, seq, token)
        if self._listener is None:
            self._listener = threading.Thread(target=self._listen, daemon=True)
            self._listener.start()
        try:
            yield
        finally:
            del followers[key]
            if not followers:
                self._followers.pop(run, None)

    @asynccontextmanager
    async def _begun(self, first: Callable[[Execute], T]) -> AsyncIterator[tuple[T, Execute]]:
        def begin() -> tuple[psycopg.Connection[Any], T]:
            """Run the first statements, which write nothing and so can outlast a restart."""
            give_up = 0.0
            while True:
                try:
                    database = self._connection()
                    with ExitStack() as on_failure:
                        on_failure.callback(database.close)
                        outcome = first(partial(execute, database))
                        on_failure.pop_all()
                    return database, outcome
                except psycopg.OperationalError:
                    self._drop_idle()  # they have most likely ended, or gone silent, too
                    give_up = give_up or time.monotonic() + _PATIENCE_SECONDS
                    if time.monotonic() > give_up or not self._link.in_use:
                        raise
                    time.sleep(0.1)

        async with self._gate:
            database, outcome = await self._do(begin)
            try:
                yield outcome, partial(execute, database)
            except BaseException:
                database.close()
                raise
            self._idle.append(database)

    def _connection(self) -> psycopg.Connection[Any]:
        try:
            return self._idle.pop()
        except IndexError:
            return self._link.connect(LOSE_IF_STALLED)

    def _drop_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    async def _do(self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return await asyncio.wrap_future(self._threads.submit(work, *arguments))
        except psycopg.Error as error:
            raise self._link.failure(error) from error

    def _listen(self) -> None:
        while self._link.in_use:
            with suppress(psycopg.Error), self._link.connect("LISTEN retinue") as database:
                for run in list(self._followers):  # what was committed while nobody listened
                    self._tell(run, sys.maxsize, None)
                while self._link.in_use:
                    for notice in database.notifies(timeout=1):
                        run, seq, *token = json.loads(notice.payload)
                        self._tell(run, seq, token[0] if token else None)
                    database.execute("SELECT")  # fails if the connection has gone silent
            time.sleep(1)

    def _tell(self, run: str, seq: int, token: dict[str, Any] | None) -> None:
        for follower in list(self._followers.get(run, {}).values()):
            with suppress(RuntimeError):  # its loop has closed
                follower(seq, _live_event(token) if token else None)


def _send_tokens(execute: Execute, run: str, after: int, tokens: Sequence[LiveEvent]) -> None:
    """Tokens and progress are not journaled, so they travel in the notices themselves."""
    pieces = (piece for token in tokens for piece in _pieces(token))
    # Numbered, since PostgreSQL drops a notice that equals another of its transaction.
    notices = [json.dumps([run, after, piece, n]) for n, piece in enumerate(pieces)]
    if fitting := [notice for notice in notices if len(notice) <= _LARGEST_NOTICE]:
        execute("SELECT pg_notify('retinue', notice) FROM unnest(?::text[]) AS notice", fitting)


def _pieces(event: LiveEvent) -> list[dict[str, Any]]:
    """A token is split to fit into notices, and progress that is too long for one is cut."""
    whole = event.model_dump(exclude_none=True)
    if isinstance(event, Token):
        starts = range(0, len(event.text), _TOKEN_PIECE)
        return [
            whole | {"text": event.text[at : at + _TOKEN_PIECE], "offset": event.offset + at}
            for at in starts
        ]
    fits = len(json.dumps(whole)) < _LARGEST_NOTICE - 200
    return [whole if fits else whole | {"data": clip(as_json(event.data), _TOKEN_PIECE)}]


def _live_event(piece: dict[str, Any]) -> LiveEvent:
    return Token(**piece) if piece["type"] == "token" else Progress(**piece)
