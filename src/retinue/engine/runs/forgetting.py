"""Removing all that is stored of one user."""

from collections.abc import Collection
from contextlib import suppress

from retinue.core.errors import InputError
from retinue.core.events import dump_event
from retinue.core.identity import Forgotten, Identity, sole_owner
from retinue.core.threads import in_thread
from retinue.engine.inputs import checked_id
from retinue.engine.runs.runner import Runner
from retinue.engine.wiring.roster import Roster
from retinue.memory import memory
from retinue.routing import cache
from retinue.routing.example_store import ExampleStore, forget_in_old_file
from retinue.storage import items
from retinue.storage.forgotten import note_forgotten
from retinue.storage.hosted_blobs import HostedBlobs
from retinue.storage.store import RunFilter, Unreadable, digests_in

_ATTEMPTS = 3


async def forget(runner: Runner, user: str, owner: str | None) -> Forgotten:
    """Forget a user. `owner` is "" for runs without one, and None for whichever has such a user."""
    user, store, learned = checked_id(user, "user"), runner.store, _Learned(runner.roster)
    if owner is None:
        owners = await store.owners_of(user) | await in_thread(learned.owners_of, user)
        if owners:  # otherwise only another machine's file can tell the owner
            owner = sole_owner(f"a user {user!r}", owners) or ""
    who, theirs = Identity(owner or None, user), RunFilter(owner=owner or "", user=user)
    runs, digests = set[str](), set[str]()
    schedules = memories = examples = 0
    # A run that was just beginning shows up only in a later round.
    for attempt in range(_ATTEMPTS + 1):
        withdrawn = await store.withdraw_requests(who)
        runs, digests = runs | {*withdrawn.runs}, digests | {*withdrawn.digests}
        schedules += withdrawn.schedules
        found, requests = await store.runs(theirs), []
        if attempt and not found:
            break
        if attempt == _ATTEMPTS:
            raise InputError(f"{user} keeps starting runs. Stop that, then forget the user again.")
        for run in found:
            with suppress(Unreadable):
                if run.status in ("running", "needs_input"):
                    await runner.cancel(run.id)
                journal = await store.load(run.id)
                digests |= digests_in(map(dump_event, journal))
                requests += [getattr(first, "request", "") for first in journal[:1]]
        ids = [run.id for run in found]
        # Before the runs go, since only they tell what an earlier release learned from the user.
        await in_thread(learned.keep_out, user, owner, ids, requests)
        gone = await in_thread(learned.forget, who, {*ids}, requests)
        memories, examples = memories + gone[0], examples + gone[1]
        runs.update(await store.delete(ids))
    if runs:
        await in_thread(_clear_saved_prompts)
    hosted = (
        0 if who.owner else await in_thread(HostedBlobs(runner.roster.settings.name, user).forget)
    )
    return Forgotten(
        user=user,
        owner=who.owner,
        runs=len(runs),
        files=await store.erase(digests) + hosted,
        memories=memories,
        examples=examples,
        schedules=schedules,
    )


def _clear_saved_prompts() -> None:
    from retinue.models.local import prefixes

    prefixes.clear()


class _Learned:
    """The memories and learned examples of a team and of the teams inside it. Its methods block."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    def owners_of(self, user: str) -> set[str | None]:
        memories, examples = self._places()
        found = [*(m.owners_of(user) for m in memories), *(e.owners_of(user) for e in examples)]
        return set().union(*found)

    def keep_out(self, user: str, owner: str | None, runs: list[str], requests: list[str]) -> None:
        """Note the user as forgotten, so that no other machine's files bring them back."""
        for shared in filter(None, {team.shared.items for team in self._teams()}):
            with shared.open(alone=True) as store:
                note_forgotten(store, user, owner, runs, requests)

    def forget(self, who: Identity, runs: Collection[str], requests: list[str]) -> tuple[int, int]:
        """Returns how many memories went, and how many examples."""
        memories, examples = self._places()
        former = {file for team in self._teams() for file in team.shared.former_files}
        for file in former:
            if file.name == items.FILE_NAME:
                memory.UserMemories.in_folder(file.parent).forget(who, runs)
            else:
                forget_in_old_file(file, who, requests)
        gone = sum(place.forget(who, runs) for place in memories)
        if dropped := sum(place.forget(who, requests) for place in examples):
            cache.clear()
        return gone, dropped

    def _teams(self) -> list[Roster]:
        return self._roster.with_nested_teams()

    def _places(self) -> tuple[list[memory.UserMemories], list[ExampleStore]]:
        memories = [m for t in self._teams() for m in {t.memory(), *t.shared.memories.values()}]
        return [m._by_user() for m in memories], [team.router.learned for team in self._teams()]
