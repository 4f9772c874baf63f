"""One call of a chat client, from its message to the run's rest. If it leaves, the run stops."""

import asyncio
import logging
import math
from collections.abc import AsyncGenerator, Coroutine, Mapping
from contextlib import aclosing, suppress
from typing import Any, Self

from retinue.core.errors import Conflict, InputError, RetinueError
from retinue.core.events import Event
from retinue.core.run import Run, Usage
from retinue.server.bodies import Answers, ChatSubmission, Resumption, UserMessage
from retinue.server.chat.bookmarks import Bookmark, Bookmarks
from retinue.server.chat.replies import answerable, files_note, joined, reply_text
from retinue.server.errors import NotFound, Unavailable
from retinue.server.folds import Standing
from retinue.server.service import Service

logger = logging.getLogger("retinue")

AT_WORK = ("queued", "running")
MAX_WAITING = 20
"""Of a conversation's runs that wait for a person, the latest so many report back to it."""


class ChatTurn:
    def __init__(self, service: Service, owner: str | None, server: str | None) -> None:
        """`server` is the address that the client knows it by, if it has one."""
        self.service, self.owner, self.server = service, owner, server
        self.bookmarks = Bookmarks(service, owner)
        self.run = ""
        self.after = 0
        """How many events the run had before this turn."""
        self.missed: list[str] = []
        """The answers that earlier runs have given since the client last heard of them."""
        self.waiting: list[str] = []
        """The earlier runs that still wait for a person."""
        self._used_before = Usage()
        self._set_going: asyncio.Task[Run] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._set_going:  # in a task of its own, since this one may have been cancelled
            departure = asyncio.create_task(self._call_off(self._set_going))
            self.service.departures.add(departure)
            departure.add_done_callback(self.service.departures.discard)

    async def say(
        self, wanted: ChatSubmission, bookmark: Bookmark | None, key: str | None = None
    ) -> None:
        """Start a run, or answer the question that the client was asked at the bookmark."""
        self.missed, self.waiting = [], []
        last = await self._catch_up(bookmark) if bookmark else None
        asked = answerable(last.run.questions) if last else []
        if last and bookmark and any(each.id not in bookmark.asked for each in asked):
            # It cannot answer what it has not seen.
            return await self.tell(last, wanted.request, has_files=bool(wanted.files))
        await self._begin(self.service.submit(self.owner, wanted, key))
        if last and last.run.id == self.run:
            self.look_at(last)
        return None

    def look_at(self, now: Standing) -> None:
        """Make this the turn's run, from where it stands."""
        self.run, self.after, self._used_before = now.run.id, now.length, now.run.usage

    async def tell(self, now: Standing, text: str, *, has_files: bool) -> None:
        """Give a paused run a message, which it reads once it goes on."""
        if has_files:
            raise InputError(
                "The team waits for an answer, and cannot take files until it has that. "
                "Send this message without its files, and attach them afterwards."
            )
        self.look_at(now)
        await self.service.send(self.owner, self.run, UserMessage(text=text), None)

    async def answer(
        self, now: Standing, answers: Mapping[str, Any], *, tokens: bool = False
    ) -> None:
        """Where someone else has answered a question first, that answer stands."""
        self.look_at(now)
        while left := {q.id: answers[q.id] for q in now.run.questions if q.id in answers}:
            try:
                given = Answers(answers=left, tokens=tokens)
                return await self._begin(self.service.answer(self.owner, self.run, given))
            except Conflict:
                now = await self.service.reading.standing(self.owner, self.run)
                if left.keys() <= {question.id for question in now.run.questions}:
                    raise
        return None

    async def take_over(self, run: Run) -> None:
        """Go on with the run of an earlier call. What it has finished is not done again."""
        if run.status == "cancelled":
            await self._begin(self.service.resume(self.owner, run.id, Resumption()))
        else:
            await self._begin(self.service.get(self.owner, run.id))

    async def events(self, after: int | None = None) -> AsyncGenerator[list[Event], None]:
        """The run's events until it rests, a few at a time, or none while it is quiet."""
        frames = self.service.reading.events(self.run, self.after if after is None else after)
        async with aclosing(frames):
            async for some in frames:
                yield [frame.event() for frame in some]

    async def rest(self) -> Standing:
        now = await self.service.reading.wait(self.owner, self.run, math.inf)
        self._set_going = None
        if now.run.status in AT_WORK:
            raise Unavailable(f"The server is stopping. Run {self.run} goes on at its next start.")
        return now

    def reply(self, now: Standing) -> str:
        return joined(*self.missed, self._told(now))

    def usage(self, now: Standing) -> Usage:
        """What the run has used in this turn."""
        counts = ("model_calls", "input_tokens", "output_tokens", "cached_tokens")
        used, before = now.run.usage, self._used_before
        return Usage(**{name: getattr(used, name) - getattr(before, name) for name in counts})

    def bookmark(self, now: Standing) -> Bookmark:
        waiting = [id for id in self.waiting if id != self.run]
        waiting += [self.run] if now.run.status == "needs_input" else []
        asked = [question.id for question in now.run.questions]
        return Bookmark(run=self.run, asked=asked, waiting=waiting[-MAX_WAITING:])

    def _told(self, now: Standing) -> str:
        return joined(reply_text(now, self.server), files_note(now, self.server))

    async def _catch_up(self, bookmark: Bookmark) -> Standing | None:
        """See what became of the runs that waited. Returns the last reply's, if it still waits."""
        last = None
        for id in bookmark.waiting:
            with suppress(NotFound):  # it has been pruned
                now = await self.service.reading.wait(self.owner, id, math.inf)
                if now.run.status in (*AT_WORK, "needs_input"):
                    self.waiting.append(id)
                    last = now if id == bookmark.run else last
                else:
                    self.missed.append(self._told(now))
        return last

    async def _begin(self, work: Coroutine[Any, Any, Run]) -> None:
        # Shielded, so that a client that leaves just now cannot leave a run that nobody knows of.
        self._set_going = asyncio.create_task(work)
        self.run = (await asyncio.shield(self._set_going)).id

    async def _call_off(self, set_going: asyncio.Task[Run]) -> None:
        await asyncio.wait([set_going])
        if set_going.cancelled() or set_going.exception():
            return
        try:
            run = await self.service.get(self.owner, set_going.result().id)
            if run.status in AT_WORK:
                await self.service.cancel(self.owner, run.id)
        except RetinueError as error:
            logger.warning("A run whose client has left could not be cancelled: %s", error)
