"""How a run ended. Every way of running asks here, so all of them tell the same truth."""

from collections.abc import Iterable, Iterator, Sequence

from retinue.core.record import RunRecord
from retinue.core.run import RunStatus
from retinue.core.task_record import TaskRecord, missing_under
from retinue.core.text import count, one_line, some_of
from retinue.core.wording import DEFAULT_WORDING, Wording, fill

CANCELLED = "The run was cancelled."
_MOST_EXPLAINED = 50
_MOST_CAUSES = 5
_FATES = {"failed": "failed", "stopped": "stopped", "cancelled": "was cancelled"}


def outcome_of(
    record: RunRecord, error: BaseException | None = None
) -> tuple[RunStatus, str | None] | None:
    """The run's status and the reason for it, or None while it has work to do.

    `error` is what interrupted the work, if anything did.
    """
    root = record.root
    if root.status == "done":
        missing = what_is_missing(root)
        return ("partial", missing) if missing else ("done", None)
    if root.ended:
        return "stopped" if root.status == "stopped" else "failed", f"{root.agent}: {root.error}"
    if isinstance(error, Exception):
        return "failed", f"{type(error).__name__}: {error}"
    if error:
        return "cancelled", CANCELLED
    if record.halted:
        return "cancelled" if record.halted == CANCELLED else "stopped", record.halted
    return ("needs_input", None) if record.open_questions() else None


def what_is_missing(task: TaskRecord) -> str | None:
    """Name the work that the task's answer lacks, if any."""
    missing = missing_under(task)
    rows = [each for each in missing if each.status != "done" and each.created.row]
    unfinished = [each for each in missing if each.status != "done" and not each.created.row]
    parts = [
        f"{each.agent} finished only a part" + ("" if _is_guarded(each) else f": {each.missing}")
        for each in missing
        if each.status == "done"
    ]
    if unfinished:
        named = "; ".join(_named(unfinished))
        parts.insert(0, f"{count(len(unfinished), 'subtask')} did not finish: {named}")
    return "; ".join([*parts, rows_not_done(rows)] if rows else parts) or None


def rows_not_done(rows: Sequence[TaskRecord]) -> str:
    """Describe the rows that did not finish, counted by cause, since there may be thousands."""
    causes: dict[str, list[str]] = {}
    for row in rows:
        cause = (
            row.status if _is_guarded(row) else f"{row.status}: {one_line(row.error or '', 200)}"
        )
        causes.setdefault(cause, []).append(row.id)
    commonest = sorted(causes.items(), key=lambda each: -len(each[1]))[:_MOST_CAUSES]
    named = [f"{some_of(ids, 5)} ({cause})" for cause, ids in commonest]
    named += ["and others"] * (len(causes) > _MOST_CAUSES)
    return f"{count(len(rows), 'row')} did not finish: {'; '.join(named)}"


def missing_from(inner_runs: Iterable[RunRecord]) -> str | None:
    """Name the work that the teams in a graph left undone, whatever the graph made of that."""
    return (
        "; ".join(
            run.reason or ""
            if run.status == "partial"
            else f"a team in it {_FATES[run.status]}: {run.reason}"
            for run in inner_runs
            if run.status == "partial" or run.status in _FATES
        )
        or None
    )


def partial_answer(record: RunRecord) -> str | None:
    """The root task's result, which ends by naming what it lacks."""
    result, missing = record.root.result, what_is_missing(record.root)
    return f"{result}{incomplete_note(missing, record.wording)}" if missing else result


def incomplete_note(missing: str, wording: Wording = DEFAULT_WORDING) -> str:
    return f"\n\n{fill(wording.incomplete, missing=missing)}"


def ending_note(wording: Wording, status: RunStatus, reason: str | None) -> str:
    """What a chat shows of a run that has ended with no answer."""
    texts = {"failed": wording.failed, "stopped": wording.stopped, "cancelled": wording.cancelled}
    return fill(texts.get(status, "{reason}"), reason=reason or "")


def _named(tasks: Iterable[TaskRecord]) -> Iterator[str]:
    for place, task in enumerate(tasks):
        why = f"{task.status}: {one_line(task.error or '', 200)}"
        if place >= _MOST_EXPLAINED:
            yield task.id
        elif _is_guarded(task):
            yield f"{task.id} ({task.status})"
        else:
            yield f'{task.id} ({why}), which was "{one_line(task.brief, 80)}"'


def _is_guarded(task: TaskRecord) -> bool:
    """Return whether a guard covers the task, so that no answer may quote its brief or error."""
    return any(each.guarded for each in task.lineage())
