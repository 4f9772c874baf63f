"""Reading, from their journals, the calls that an agent made earlier on the thread."""

from contextlib import suppress

from retinue.core.record import RunRecord
from retinue.core.thread_history import calls_behind_answer, recalled_runs
from retinue.engine.runtime.step import Step
from retinue.storage.store import Unreadable


async def recall_calls(step: Step) -> None:
    """Once in each process, for the agent that holds the root task. A pool shares its calls."""
    view, task, store = step.view, step.task, step.journal.store
    if task.parent or not (store and view.history) or task.agent in view.earlier_calls:
        return
    own, calls = view.record.started, {}
    agents = view.roster.pools.get(step.member.agent.pool or "", [task.agent])
    for place, run in recalled_runs(view.history, agents).items():
        with suppress(Unreadable):
            if not (journal := await store.load(run)):
                continue
            # A host's client writes the messages that name these runs, so it could name anyone's.
            started = (record := RunRecord.of(journal)).started
            is_own = (started.identity, started.thread) == (own.identity, own.thread)
            if is_own and record.root.agent in agents:
                calls[place] = calls_behind_answer(record, place)
    view.earlier_calls[task.agent] = calls
