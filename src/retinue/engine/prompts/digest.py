"""Showing a bounded part of something large, with what is left out and how to read it."""

from collections import Counter
from collections.abc import Sequence

from retinue.core.task_record import TaskRecord
from retinue.core.text import count, one_line

PAGE = 12_000
READ_ON = "read_result("

_FAN_IN = 24_000
_SMALLEST_SHARE = 80


def excerpt(text: str, size: int, id: str, offset: int = 0) -> str:
    end = offset + size
    if len(text) <= end + _SMALLEST_SHARE:
        return text[offset:]
    how = f'{READ_ON}id="{id}", offset={end})'
    return f"{text[offset:end]}\n[{len(text) - end:,} more characters: {how}]"


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The most that each may take: the short stay whole, and the long share what is left."""
    for place, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - place)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)


def results(tasks: Sequence[TaskRecord], whole: str, squeeze: int = 1) -> dict[str, str]:
    """Task id to result, within one bound. `whole` is the id under which all can be read."""
    share = fair_share(
        [len(task.result or "") + len(task.id) + 20 for task in tasks], _FAN_IN // squeeze
    )
    shown, room = {}, _FAN_IN * 5 // 4 // squeeze
    for task in tasks:
        text = excerpt(task.result or "", max(share, _SMALLEST_SHARE), task.id)
        room -= len(text) + len(task.id) + len(task.agent) + 12
        if room < 0:
            break
        shown[task.id] = text
    if left_out := len(tasks) - len(shown):
        shown["..."] = (
            f"{count(left_out, 'more result')} not shown. Read one with "
            f'{READ_ON}id=ITS_ID), or all of them with {READ_ON}id="{whole}").'
        )
    return shown


def outcomes(tasks: Sequence[TaskRecord], whole: str) -> str:
    """How a plan went: the counts, every failure, and the results or a digest of them."""
    missed = [task for task in tasks if task.status != "done"]
    done = {task.id: task for task in tasks if task.status == "done"}
    blocks = [_tally(tasks)] if missed or len(tasks) > 10 else []
    blocks += _failures(missed)
    for id, result in results(list(done.values()), whole).items():
        blocks.append(f"{_heading(done[id])}\n{result}" if id in done else result)
    return "\n\n".join(blocks)


def in_full(tasks: Sequence[TaskRecord]) -> str:
    return "\n\n".join(
        "\n".join(filter(None, [_heading(task), task.error, task.result])) for task in tasks
    )


def _heading(task: TaskRecord) -> str:
    return f"[{task.id}] {task.agent}: {task.status}"


def _tally(tasks: Sequence[TaskRecord]) -> str:
    statuses = Counter(task.status for task in tasks)
    return (
        f"{count(len(tasks), 'subtask')}: {', '.join(f'{n:,} {s}' for s, n in statuses.items())}."
    )


def _failures(tasks: Sequence[TaskRecord]) -> list[str]:
    """Every one is named. Its error gets less room the more there are."""
    if not tasks:
        return []
    room = _FAN_IN // len(tasks)
    if room >= 2 * _SMALLEST_SHARE:
        told = ["\n".join(filter(None, [task.error, task.result])) for task in tasks]
        return [
            f"{_heading(t)}\n{excerpt(text, room, t.id)}"
            for t, text in zip(tasks, told, strict=True)
        ]
    alike: dict[str, list[str]] = {}
    for task in tasks:
        reason = f"{task.status}: {one_line(task.error or '', _SMALLEST_SHARE)}"
        key = reason if reason in alike or len(alike) < 100 else f"{task.status}: see {READ_ON}id)"
        alike.setdefault(key, []).append(task.id)
    return [f"[{', '.join(ids)}] {reason}" for reason, ids in alike.items()]
