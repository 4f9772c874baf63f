"""What users and stores see of a run's record."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from retinue.core.names import SUPERVISOR
from retinue.core.outcome import incomplete_note
from retinue.core.record import ROOT, RunRecord
from retinue.core.run import Run, RunSummary, Task
from retinue.core.sharing import ContextKeys
from retinue.core.task_record import TaskRecord
from retinue.core.text import clip
from retinue.core.values import with_small_integers
from retinue.core.wording import DEFAULT_WORDING, Wording, fill

_MOST_NAMED = 50
_EXCERPT_CHARS = 1_000
_EXCERPT_ITEMS = 100


def as_run(record: RunRecord, keys: ContextKeys) -> Run:
    askable, which = record.status in ("running", "needs_input"), record.asked_which
    return Run(
        id=record.id,
        thread=record.started.thread,
        user=record.started.user,
        request=record.started.request,
        status=record.status,
        answer=answer_of(record),
        data=record.partial.data if record.partial else record.root.data,
        reason=which.text if askable and which else record.reason or _holdup(record),
        route=record.route,
        questions=record.open_questions() if askable else [],
        tasks=[_as_task(task) for task in record.tasks.values()],
        usage=record.usage,
        files=record.written_files(),
        sources=[*record.sources],
        unread=record.unread,
        deleted=record.deleted_files(),
        context=keys.values_in(record),
        forked_from=record.started.forked_from,
    )


def run_state(record: RunRecord, keys: ContextKeys) -> dict[str, Any]:
    """The parts of a run's JSON that the team graph's state shows."""
    route = record.route
    return {
        "route": route.model_dump() if route else None,
        "tasks": [task_state(task) for task in record.tasks.values()],
        "questions": [excerpt(question.model_dump()) for question in record.open_questions()],
        "usage": record.usage.model_dump(),
        "context": with_small_integers(keys.values_in(record)),
    }


def task_state(task: TaskRecord) -> dict[str, Any]:
    state: dict[str, Any] = excerpt(_as_task(task).model_dump())
    return state


def excerpt(value: Any) -> Any:
    """A copy of a JSON value for a checkpoint, with only the start of each long text or list."""
    if isinstance(value, dict):
        return {key: excerpt(item) for key, item in islice(value.items(), _EXCERPT_ITEMS)}
    if isinstance(value, list):
        return [excerpt(item) for item in value[:_EXCERPT_ITEMS]]
    return clip(value, _EXCERPT_CHARS) if isinstance(value, str) else with_small_integers(value)


def _holdup(record: RunRecord) -> str | None:
    """Why a run that is at work gets no further, such as for want of a worker."""
    waiting = (task for task in record.tasks.values() if task.status == "waiting")
    return next((task.error for task in waiting if task.error), None)


def _as_task(task: TaskRecord) -> Task:
    return Task(
        id=task.id,
        parent=task.parent.id if task.parent else None,
        agent=task.agent,
        status=task.status,
        brief=task.brief,
        needs=task.created.needs,
        result=task.result,
        data=task.data,
        error=task.error,
        row=task.created.row,
    )


def as_summary(record: RunRecord) -> RunSummary:
    clarified = (
        f"\n(Asked: {e.said} Answered: {e.reply})" for e in record.exchanges(record.answered)
    )
    added = (f"\n(Then added: {each.text})" for each in record.user_messages)
    root = record.tasks.get(ROOT)
    asked = record.open_questions() if record.status == "needs_input" else []
    kinds = record.kinds_asked if record.status == "running" else {each.kind for each in asked}
    return RunSummary(
        id=record.id,
        thread=record.started.thread,
        status=record.status,
        started=record.started.time,
        updated=record.last_time,
        owner=record.started.owner,
        user=record.started.user,
        request=record.started.request + "".join([*clarified, *added]),
        answer=answer_of(record) if record.status == "done" or record.partial else None,
        agent=root.agent if root and (root.agent != SUPERVISOR or root.status == "done") else None,
        agents=[*record.holders],
        waits_for=[] if record.started.trial else sorted(kinds),  # a test waits for no person
        seconds=record.active_seconds,
        usage=record.usage,
        files=list(record.files.values()),
        changed=record.files_changed,
        recap=(record.recap.covers, record.recap.text) if record.recap else None,
        replies=record.replies(),
        asks=clip(asked[0].text, 500) if asked else None,
        forked_from=record.started.forked_from,
    )


def answer_of(record: RunRecord) -> str | None:
    """The answer or, for a stopped run, the work so far. A partial one stands until a better."""
    if partial := record.partial:
        return partial.result + incomplete_note(partial.missing, record.wording)
    if record.status == "stopped":
        return record.root.result or work_so_far(record.root, record.wording)
    return record.root.result


def work_so_far(task: TaskRecord, wording: Wording = DEFAULT_WORDING) -> str | None:
    """What a task that stopped has found. None under an answer guard, which has not seen that."""
    if task.guarded:
        return None
    notes = [f"{handoff.agent}: {handoff.note}" for handoff in task.handoffs if handoff.note]
    calls = [
        call
        for call in task.calls.values()
        if call.started and call.outcome and not call.outcome.fault
    ]
    found = [
        f"{call.name}: {clip(call.outcome.result, 500)}" for call in calls[-10:] if call.outcome
    ]
    results = [f"[{done.id}] {done.result}" for done in _finished_below(task)]
    everything = [*notes, *found, *results]
    parts = [clip(part, 4_000) for part in everything[:_MOST_NAMED]]
    if left_out := len(everything) - len(parts):
        parts.append(fill(wording.more_work, count=f"{left_out:,}"))
    return "\n\n".join([wording.work_so_far, *parts]) if parts else None


def _finished_below(task: TaskRecord) -> Iterable[TaskRecord]:
    for subtask in task.subtasks:
        yield from [subtask] if subtask.status == "done" else _finished_below(subtask)
