"""Adding up what each owner's runs spend here, and halting those of an owner at its cap."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from retinue.core.errors import InputError, StoreError
from retinue.core.events import Event, ModelFailed, ModelReplied, RunHalted
from retinue.engine.runs.live import LiveRun
from retinue.server.chores import Chore
from retinue.storage.rows import Execute
from retinue.storage.service.allowances import (
    NOTHING,
    OwnerAllowance,
    Spent,
    add_spending,
    spent_today,
)
from retinue.storage.sql import SqlStore

SAVE_SECONDS = 0.5


class Spending:
    def __init__(
        self, store: SqlStore, allowance: OwnerAllowance, live: Callable[[], Mapping[str, LiveRun]]
    ) -> None:
        self._store, self._allowance, self._live = store, allowance, live
        self._unsaved: dict[str | None, Spent] = {}
        self._spenders: dict[str, str | None] = {}
        """The owner of each run that has spent something since the last save."""
        self.chore = Chore(self._save_and_halt, SAVE_SECONDS)

    def unsaved(self, owner: str | None) -> Spent:
        return self._unsaved.get(owner, NOTHING)

    def count(self, event: Event) -> None:
        reply = event.billed if isinstance(event, ModelFailed) else event
        if isinstance(reply, ModelReplied) and (live := self._live().get(event.run)):
            owner = self._spenders[event.run] = live.session.record.started.owner
            tokens = max(0, reply.input_tokens) + max(0, reply.output_tokens)
            self._add(owner, Spent(tokens, max(0.0, reply.cost or 0.0)))

    async def stop(self) -> None:
        await self.chore.stop()
        await self._save()

    def _add(self, owner: str | None, spent: Spent) -> None:
        self._unsaved[owner] = self.unsaved(owner).plus(spent)

    async def _save_and_halt(self) -> None:
        spenders, self._spenders = self._spenders, {}
        totals = await self._save()
        for run, owner in spenders.items():
            reason = self._allowance.cap_reached(totals.get(owner, NOTHING))
            if reason and (live := self._live().get(run)) and not live.session.record.halted:
                id = f"cap {live.session.record.attempt}"
                with suppress(InputError):  # it has its answer already
                    await live.atake(RunHalted(reason=reason, request_id=id))

    async def _save(self) -> dict[str | None, Spent]:
        """Returns what those owners have spent today, on all servers."""
        saving, self._unsaved = self._unsaved, {}

        def save(execute: Execute) -> dict[str | None, Spent]:
            add_spending(execute, saving)
            return {owner: spent_today(execute, owner) for owner in saving}

        try:
            return await self._store.transact(save) if saving else {}
        except StoreError:
            for owner, spent in saving.items():
                self._add(owner, spent)
            raise
