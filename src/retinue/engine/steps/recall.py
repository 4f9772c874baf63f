"""Reading, from their journals, the calls that an agent made earlier on the thread."""

from contextlib import suppress
from dataclasses import replace

from retinue.core.record import RunRecord
from retinue.core.situation import Work
from retinue.core.thread_history import recalled_runs, work_behind_answer
from retinue.engine.runtime.step import Step
from retinue.storage.store import Unreadable


async def recall_calls(step: Step) -> None:
    """Load the earlier calls of the root task's agent, or of its pool, once in each process."""
    view, task = step.view, step.task
    if task.parent or not view.history or task.agent in view.earlier_calls:
        return
    calls, inner = {}, {}
    agents = view.roster.pools.get(step.member.agent.pool or "", [task.agent])
    for place, run in recalled_runs(view.history, agents).items():
        if not (work := await _work_behind(step, run)) or work.holders[0] not in agents:
            continue
        if below := work.holders[1:]:
            inner[run] = Work(below, work.calls)
        else:  # with ids that no other run's calls have
            numbered = enumerate(work.calls, 1)
            calls[place] = [replace(call, id=f"thread_{place + 1}_{n}") for n, call in numbered]
    view.earlier_calls[task.agent], view.inner_work[task.agent] = calls, inner


async def _work_behind(step: Step, run: str) -> Work | None:
    if outer := step.outer:  # a nested team's earlier runs are kept only within the outer team's
        return outer.view.inner_work.get(outer.task.agent, {}).get(run)
    with suppress(Unreadable):
        if (store := step.journal.store) and (journal := await store.load(run)):
            # A host's client writes the messages that name these runs, so it could name anyone's.
            started, own = (record := RunRecord.of(journal)).started, step.view.record.started
            if (started.identity, started.thread) == (own.identity, own.thread):
                return work_behind_answer(record)
    return None
