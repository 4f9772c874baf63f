"""Finding the thread, for a protocol that names none.

Each reply leaves a bookmark under a digest of the user and the conversation, and the next request
brings that conversation back. Its thread goes on only if nobody else could have sent it: it has a
`user`, or one of its replies holds a run's id, which cannot be guessed. Any other request starts
a thread of its own, with the history that it brought.
"""

import re
from contextlib import suppress
from dataclasses import replace

from retinue.core.errors import Conflict
from retinue.core.identity import Identity
from retinue.core.situation import Exchange
from retinue.core.views import as_summary
from retinue.server.bodies import ChatSubmission
from retinue.server.chat.bookmarks import Bookmark
from retinue.server.chat.replies import joined, run_url
from retinue.server.chat.transcript import ChatTranscript
from retinue.server.chat.turn import MAX_WAITING, ChatTurn
from retinue.server.errors import NotFound
from retinue.server.folds import Standing
from retinue.server.names import id_from
from retinue.server.openai.live_text import LiveText
from retinue.storage.stored_runs import thread_of

_RUN_LINK = re.compile(r"/#/runs/([0-9a-f]{24})\b")


class OpenAIConversation:
    def __init__(self, turn: ChatTurn, transcript: ChatTranscript, wanted: ChatSubmission) -> None:
        self._turn, self._transcript, self._wanted = turn, transcript, wanted
        self._bookmark: Bookmark | None = None
        self.is_private = bool(wanted.user)

    async def look_up(self) -> None:
        if self._transcript.history:
            self._bookmark = await self._turn.bookmarks.get(self._name(self._transcript.before))
            self.is_private |= bool(self._bookmark and self._bookmark.is_private)

    async def go_on(self, key: str | None) -> None:
        """Give the team the request. `key` is the caller's idempotency key."""
        bookmark = self._bookmark
        last = bookmark and await self._own_run(bookmark.run)
        if bookmark and last and bookmark.is_private:
            with suppress(Conflict):  # another message has just gone on from the same reply
                if await self._continue_thread(bookmark, last):
                    return
        history = await self._with_outcomes(self._transcript.history)
        if last and last.record:  # its name tells nothing of the other conversation, if it was one
            history[-1] = replace(history[-1], agent=as_summary(last.record).agent)
        wanted = {"history": history, "files": await self._uploads(only_new=False)}
        await self._turn.say(self._wanted.model_copy(update=wanted), None, key)

    async def reply(self, now: Standing, live: LiveText) -> str:
        """The reply's text. From now on, a conversation that ends with it is known."""
        turn, run = self._turn, now.run
        text = turn.reply(now)
        if self._wanted.result_type and run.status == "done":
            text = run.answer or ""  # code reads it, so nothing may stand beside it
        if run.status == "needs_input" and not self.is_private and run.id not in text:
            # Markdown shows no link definition, and the next request brings it back.
            text = joined(text, f"[run]: {run_url(turn.server or '', run.id)}")
        text, bookmark = live.whole(text), turn.bookmark(now)
        bookmark.is_private = self.is_private or run.id in text
        await turn.bookmarks.put(self._name(self._transcript.after(text)), bookmark)
        return text

    async def _continue_thread(self, bookmark: Bookmark, last: Standing) -> bool:
        """False if the thread has gone on from that reply already, as after Regenerate."""
        service, owner, thread = self._turn.service, self._turn.owner, last.run.thread
        runs = await thread_of(service.store, Identity(owner, last.run.user), thread)
        key = id_from("chat", bookmark.run, self._transcript.before)
        if not runs or runs[-1].id != bookmark.run:
            return False
        if await service.has_request(owner, key, runs[-1]):
            return False
        wanted = {"thread": thread, "files": await self._uploads(only_new=True)}
        await self._turn.say(self._wanted.model_copy(update=wanted), bookmark, key)
        return True

    async def _with_outcomes(self, history: list[Exchange]) -> list[Exchange]:
        """A reply that said that a run waits must not hide what that run has done since."""
        known = [*history]
        linked = [(n, id) for n, each in enumerate(known) for id in _RUN_LINK.findall(each.reply)]
        for place, id in linked[-MAX_WAITING:]:
            now, reply = await self._own_run(id), known[place].reply
            if now and now.run.answer and now.run.answer not in reply:
                outcome = f"(That run has since answered: {now.run.answer})"
                known[place] = replace(known[place], reply=joined(reply, outcome))
        return known

    async def _own_run(self, id: str) -> Standing | None:
        with suppress(NotFound):
            now = await self._turn.service.reading.standing(self._turn.owner, id)
            return now if now.run.user == self._wanted.user else None
        return None

    async def _uploads(self, *, only_new: bool) -> list[str]:
        files = self._transcript.files(only_new=only_new)
        return await self._turn.service.uploads.receive_inline(self._turn.owner, files)

    def _name(self, digest: str) -> object:
        return "chat", self._wanted.user, digest
