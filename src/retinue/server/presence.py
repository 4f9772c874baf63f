"""Telling live servers from dead ones. A server holds a claim, and dying lets go of it."""

from contextlib import AsyncExitStack, suppress

from retinue.server.chores import Chore
from retinue.storage.service.queue import Queue
from retinue.storage.sql import SqlStore
from retinue.storage.store import RunBusy

# A restart of PostgreSQL drops every claim, and live servers need a moment to renew theirs.
_LOOKS = 4


class Presence:
    def __init__(self, store: SqlStore, name: str) -> None:
        self._store, self._name, self._queue = store, name, Queue(store)
        self._held, self._hand = AsyncExitStack(), 0
        self._missing: dict[str, int] = {}
        self._chore = Chore(self._keep_watch, 2)

    async def arrive(self) -> None:
        await self._keep_watch(looks=1)
        self._chore.start()

    async def leave(self) -> None:
        await self._chore.stop()
        try:
            await self._queue.release(self._name)
        finally:
            await self._held.aclose()

    async def _keep_watch(self, looks: int = _LOOKS) -> None:
        before, self._missing = self._missing, {}  # so a look that fails starts the count anew
        await self._renew()
        for server in set(await self._queue.servers()) - {self._name}:
            with suppress(RunBusy):
                async with (
                    self._store.claim(_claim(server, 0)),
                    self._store.claim(_claim(server, 1)),
                ):
                    self._missing[server] = before.get(server, 0) + 1
                    if self._missing[server] >= looks:
                        await self._queue.release(server)

    async def _renew(self) -> None:
        """A lost connection drops a claim in silence, so it is taken anew, hand over hand."""
        fresh = AsyncExitStack()
        with suppress(RunBusy):  # another server is looking at it
            await fresh.enter_async_context(self._store.claim(_claim(self._name, 1 - self._hand)))
            old, self._held, self._hand = self._held, fresh, 1 - self._hand
            await old.aclose()


def _claim(server: str, hand: int) -> str:
    return f"server {server} {hand}"  # no run's id has a space
