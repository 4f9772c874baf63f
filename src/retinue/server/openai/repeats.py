"""Giving a request that is sent again the run that it has already started."""

import asyncio
import time
from contextlib import suppress

from retinue.core.errors import Conflict
from retinue.server.chat.bookmarks import Bookmark
from retinue.server.chat.turn import AT_WORK, ChatTurn
from retinue.server.folds import Standing

RETRY_SECONDS = 120
"""For how long after a run's last event a retry without an idempotency key is taken for its."""


class Repeats:
    """OpenAI's clients send no idempotency key by themselves, but they do count their retries."""

    def __init__(self, turn: ChatTurn, digest: str, key: str | None, *, is_retry: bool) -> None:
        self._turn, self._digest, self._key, self._is_retry = turn, digest, key, is_retry
        self._name = ("key", key) if key else ("request", digest)

    async def take_over(self, *, is_private: bool) -> bool:
        """Whether the turn now has the run of an earlier try."""
        turn = self._turn
        if not (self._key or self._is_retry):
            # Should this try be refused, its retry must not get the run of an older request.
            await turn.bookmarks.drop(self._name)
            return False
        if not (earlier := await turn.bookmarks.get(self._name)):
            return False
        if earlier.request != self._digest:
            raise Conflict("That idempotency key was used for another request. Pick a new key.")
        if departures := turn.service.departures:  # one may be about to cancel that run
            await asyncio.wait(departures)
        now = await turn.service.reading.standing(turn.owner, earlier.run)
        # Without a user, the same request may be someone else's, unless its sender has left.
        is_ours = _is_recent(now) and (is_private or now.run.status == "cancelled")
        if self._key or is_ours:
            with suppress(Conflict):  # another retry has resumed it
                await turn.take_over(now.run)
                return True
        return False

    async def note_run(self) -> None:
        bookmark = Bookmark(run=self._turn.run, request=self._digest)
        await self._turn.bookmarks.put(self._name, bookmark)


def _is_recent(now: Standing) -> bool:
    last_time = now.record.last_time if now.record else 0
    return now.run.status in AT_WORK or time.time() - last_time < RETRY_SECONDS
