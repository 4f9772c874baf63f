"""A journal that several processes write. Each folds the others' events into its own record.

Most events concern one task and commute with the rest, so they are added as in one process and get
their numbers at the commit. What depends on other tasks is decided inside `exclusive`: under the
run's write lock, on a record that is up to date.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING

from retinue.core import events
from retinue.core.record import RunRecord
from retinue.core.secrets import Redactor
from retinue.storage.journal import Journal, JournalStore
from retinue.storage.postgres.errors import RunOver, Superseded

if TYPE_CHECKING:
    from retinue.storage.postgres.sharing import Sharing


_LOOK_EVERY_SECONDS = 2


class SharedJournal(Journal):
    def __init__(
        self, store: JournalStore, sharing: "Sharing", record: RunRecord, redactor: Redactor
    ) -> None:
        self.holding: set[str] = set()
        """The tasks that this process has taken."""
        self.relays = True
        """Whether listeners also hear what other processes add. If not, tokens go to those."""
        self._sharing = sharing
        self.stored = record.length if record.started.seq else 0
        self._locked = asyncio.Event()
        self._inside = self._followers = 0
        self._looking: asyncio.Task[None] | None = None
        self._left = asyncio.Event()
        self._tokens_out: list[events.LiveEvent] = []
        self._tokens_in: deque[tuple[int, events.LiveEvent]] = deque()
        super().__init__(store, record, redactor)

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """Sections that follow or overlap each other in this process share one transaction."""
        self._inside += 1
        try:
            while not self._locked.is_set() and not self.failure:
                self._queue()
                await self._change.wait()
            if self.failure:
                raise self.failure
            yield
        finally:
            self._inside -= 1
            self._left.set()

    async def catch_up(self) -> None:
        self._queue()
        await self.commit()

    @contextmanager
    def following(self) -> Iterator[None]:
        """Fold in what others add, as they commit it."""
        with self._sharing.notices(self.record.id, self._notice):
            self._queue()
            self._followers += 1
            self._looking = self._looking or asyncio.create_task(self._keep_looking())
            try:
                yield
            finally:
                self._followers -= 1
                if not self._followers:
                    self._looking.cancel()
                    self._looking = None

    async def _keep_looking(self) -> None:
        """Poll the journal too, since a notice can be lost and its connection can go silent."""
        while True:
            await asyncio.sleep(_LOOK_EVERY_SECONDS)
            self._queue()

    def announce(self, event: events.Event) -> None:
        if isinstance(event, events.LiveEvent) and not self.relays:
            self._tokens_out.append(event)
            self._queue()
        else:
            super().announce(event)

    def _notice(self, seq: int, token: events.LiveEvent | None) -> None:
        if token and self.relays:
            self._tokens_in.append((seq, token))
            self._relay_tokens()
        if seq > self.stored:
            self._queue()

    async def _write(self) -> None:
        id = self.record.id
        if self._tokens_out:
            tokens, self._tokens_out = self._tokens_out, []
            await self._sharing.send_tokens(id, self.stored, tokens)
        if not self._unwritten and not self._inside:
            self._take_batch()
            return self._fold(await self._sharing.read(id, self.stored))
        async with self._sharing.locked(id, self.stored) as (news, append):
            self._fold(news)
            await self._let_in()
            batch = self._take_batch()
            for seq, event in enumerate(batch, self.stored + 1):
                event.seq = seq
            tokens, self._tokens_out = self._tokens_out, []
            await append(tokens, batch, self._summary_after(batch))
        self.stored += len(batch)
        for event in batch:
            self.announce(event)
        return None

    async def _let_in(self) -> None:
        self._locked.set()
        self._wake()
        try:
            while self._inside:
                self._left.clear()
                await self._left.wait()
        finally:
            self._locked.clear()

    def _fold(self, news: Sequence[events.Event]) -> None:
        own = self.holding | {e.task for e in self._unwritten if e.task and not e.request_id}
        for event in news:
            if isinstance(event, events.RunResumed | events.RunEnded):
                lost = RunOver if isinstance(event, events.RunEnded) else Superseded
                raise lost(f"Another process ended or resumed run {event.run}.")
            if event.task in own and not event.request_id:  # a cancel takes nothing over
                raise Superseded(f"Another process took task {event.task} of run {event.run}.")
            self._apply(event)
            self.stored += 1
            if self.relays:
                self.announce(event)
                self._relay_tokens()

    def _relay_tokens(self) -> None:
        """Pass each token on once the last event that its sender had seen is folded in."""
        while self._tokens_in and self._tokens_in[0][0] <= self.stored:
            self.announce(self._tokens_in.popleft()[1])
