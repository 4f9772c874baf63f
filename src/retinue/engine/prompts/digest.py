"""The outcomes of many subtasks in one text: the counts, every failure, then the results."""

from collections import Counter
from collections.abc import Sequence

from retinue.core.plan import HOW_TO_REDO
from retinue.core.task_record import TaskRecord
from retinue.core.text import count, one_line, some_of
from retinue.engine.prompts.cutting import LEAST, Item, left_out, listed, mark, pointer, share_out
from retinue.engine.prompts.room import Room
from retinue.engine.runtime.monitor import ran_out_of_turns

_MOST_REASONS = 100
_HOW_TO_CONTINUE = (
    "If that is for the same agent, one that ran out of turns goes on where it stopped."
)


def results(tasks: Sequence[TaskRecord], whole: str, room: Room, size: int) -> dict[str, str]:
    """Task id to result, in `size` characters. `whole` is the id under which all can be read."""
    items = [Item(f"[{t.id}]\n{_lack(t)}", told(t), pointer(t.id)) for t in tasks]
    texts, shown = share_out(items, size, room.result), {}
    for task, text in zip(tasks, texts, strict=True):
        if text is not None:
            shown[task.id] = _lack(task) + text
        elif "..." not in shown:
            shown["..."] = left_out(texts.count(None), "result", pointer(whole))
    return shown


def outcomes(tasks: Sequence[TaskRecord], whole: str, room: Room, size: int | None = None) -> str:
    """How a plan went, in `size` characters or else in the room for several results."""
    missed = [task for task in tasks if task.status != "done"]
    done = [_item(task) for task in tasks if task.status == "done"]
    first = [_tally(tasks)] if missed or len(tasks) > 10 else []
    still_skipped = _still_skipped(tasks)
    last = [*still_skipped, HOW_TO_REDO] if missed or still_skipped else []
    last += [_HOW_TO_CONTINUE] if any(map(ran_out_of_turns, missed)) else []
    left = (size or room.several) - _length([*first, *last])
    for_results = min(_length([item.heading + item.text for item in done]), left // 2)
    failures = _failures(missed, whole, room, left - for_results)
    shown = listed(done, left - _length(failures), room.result, "result", pointer(whole))
    return "\n\n".join([*first, *failures, *shown, *last])


def told(task: TaskRecord) -> str:
    """Return an ended task's error, and its result or its work so far."""
    return "\n".join(filter(None, [task.error, task.result]))


def in_full(tasks: Sequence[TaskRecord]) -> str:
    return "\n\n".join("\n".join(filter(None, [_heading(task), told(task)])) for task in tasks)


def _heading(task: TaskRecord) -> str:
    return f"[{task.id}] {task.agent}: {task.status}"


def _item(task: TaskRecord) -> Item:
    return Item(f"{_heading(task)}\n", told(task), pointer(task.id))


def _lack(need: TaskRecord) -> str:
    """Say that a need did not answer. Only the judge of a poll starts with such a need."""
    return "" if need.status == "done" else f"{need.agent} did not answer ({need.status}): "


def _still_skipped(tasks: Sequence[TaskRecord]) -> list[str]:
    """Name the siblings that were skipped for want of the work that these tasks have redone."""
    redone = {id for task in tasks if task.status == "done" for id in task.created.replaces}
    lacking, skipped = set(redone), []
    for sibling in tasks[0].parent.subtasks if redone and tasks[0].parent else ():
        if sibling.status == "skipped" and any(need.id in lacking for need in sibling.needs):
            lacking.add(sibling.id)
            skipped += [] if sibling.replacements else [sibling.id]
    return [f"Skipped earlier, and not run since: {some_of(skipped)}."] if skipped else []


def _length(blocks: Sequence[str]) -> int:
    return sum(len(block) + 2 for block in blocks)


def _tally(tasks: Sequence[TaskRecord]) -> str:
    statuses = Counter(task.status for task in tasks)
    return (
        f"{count(len(tasks), 'subtask')}: {', '.join(f'{n:,} {s}' for s, n in statuses.items())}."
    )


def _failures(tasks: Sequence[TaskRecord], whole: str, room: Room, size: int) -> list[str]:
    """List the failed tasks with their errors or, if they are too many, their ids by reason."""
    items = [_item(task) for task in tasks]
    if None not in share_out(items, size, room.result):
        return listed(items, size, room.result, "failure")
    alike: dict[str, list[str]] = {}
    for task in tasks:
        reason = f"{task.status}: {one_line(task.error or '', LEAST // 3)}"
        key = reason if reason in alike or len(alike) < _MOST_REASONS else task.status
        alike.setdefault(key, []).append(task.id)
    groups = [Item(f"({reason}) ", ", ".join(ids)) for reason, ids in alike.items()]
    errors = mark("Their errors in full", pointer(whole))
    return [*listed(groups, size - len(errors) - 2, size, "reason"), errors]
