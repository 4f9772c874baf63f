"""Choosing which stored runs to delete."""

from dataclasses import replace

from retinue.core.identity import sole_owner
from retinue.core.run import RunSummary
from retinue.storage.store import RunFilter, Store

_WAITING = ("running", "needs_input")


async def prunable(
    store: Store, wanted: RunFilter, quiet_since: float | None
) -> tuple[list[str], int]:
    """The ids of the runs to delete, and how many more match but can still be resumed.

    With `quiet_since`, a thread in which anything has happened since, or still waits, stays whole.
    """
    if wanted.owner is None and (wanted.thread or wanted.user):
        subject = f"a thread {wanted.thread!r}" if wanted.thread else f"a user {wanted.user!r}"
        named = await store.runs(RunFilter(thread=wanted.thread, user=wanted.user))
        wanted = replace(wanted, owner=sole_owner(subject, (run.owner for run in named)) or "")
    matching = await store.runs(wanted)
    if quiet_since is not None:
        live = {
            _thread(run)
            for run in await store.runs(replace(wanted, status=None))
            if run.updated >= quiet_since
            or (run.status in _WAITING and run.status != wanted.status)
        }
        matching = [run for run in matching if _thread(run) not in live]
    ids = [run.id for run in matching if wanted.status or run.status == "done"]
    return ids, len(matching) - len(ids)


def _thread(run: RunSummary) -> tuple[str | None, str]:
    return run.owner, run.thread
