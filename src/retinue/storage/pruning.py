"""Choosing which stored runs to delete."""

from dataclasses import replace

from retinue.core.identity import sole_owner
from retinue.core.run import RunSummary
from retinue.storage.store import RunFilter, Store, Thread

_WAITING = ("running", "needs_input")


async def prunable(
    store: Store, wanted: RunFilter, quiet_since: float | None
) -> tuple[list[str], int]:
    """The ids of the runs to delete, and how many more stay because they can still be resumed.

    With `quiet_since`, a thread stays whole if anything has happened in it since, or is to come.
    Its finished runs also stay while another can be resumed, since they are that run's history.
    """
    if wanted.owner is None and (wanted.thread or wanted.user):
        subject = f"a thread {wanted.thread!r}" if wanted.thread else f"a user {wanted.user!r}"
        named = await store.runs(RunFilter(thread=wanted.thread, user=wanted.user))
        wanted = replace(wanted, owner=sole_owner(subject, (run.owner for run in named)) or "")
    matching = await store.runs(wanted)
    unfinished: set[Thread] = set()
    if quiet_since is not None:
        everything = await store.runs(replace(wanted, status=None))
        live = await store.queued_threads() | {
            _thread(run)
            for run in everything
            if run.updated >= quiet_since
            or (run.status in _WAITING and run.status != wanted.status)
        }
        matching = [run for run in matching if _thread(run) not in live]
        unfinished = {_thread(run) for run in everything if run.status != "done"}
    finished = [run for run in matching if run.status == "done"]
    if wanted.status and not finished:
        return [run.id for run in matching], 0
    ids = [run.id for run in finished if _thread(run) not in unfinished]
    return ids, len(matching) - len(finished)


def _thread(run: RunSummary) -> Thread:
    return run.owner, run.thread
