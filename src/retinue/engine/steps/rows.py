"""A task that is done by doing it for each row: a map's root, or a subtask with `for_each`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from retinue.core.errors import InputError, without_install_command
from retinue.core.events import RunHalted, TaskCreated, Told
from retinue.core.outcome import rows_not_done
from retinue.core.result_types import as_result_type
from retinue.core.rows import RowBriefs, RowTemplate
from retinue.core.task_record import TaskRecord
from retinue.core.text import count, one_line
from retinue.core.threads import in_thread
from retinue.engine.runtime.budget import reached
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.plans import create_task
from retinue.engine.runtime.step import Step

ROW_BRIEFS = "row_briefs"
"""The key of the stand-in that gives the rows' briefs in a replay."""

_CREATED_AT_ONCE = 500
_FIRST_ROWS = 10


async def work_on_rows(step: Step) -> None:
    """Create the rows that are missing or, once all have ended, gather their results."""
    task, job = step.task, step.view.record.started.map
    rows = [each for each in task.subtasks if each.created.row]
    if not rows or (job and not task.parent and len(rows) < job.rows):
        return await _create(step, len(rows))
    data = [row.result if row.data is None else row.data for row in rows]
    data = [value if row.status == "done" else None for row, value in zip(rows, data, strict=True)]
    done = [row for row in rows if row.status == "done"]
    if not task.parent:
        result = f"{len(done):,} of {count(len(rows), 'row')} done."
    elif not done:
        raise TaskEnded("failed", rows_not_done(rows))
    else:
        result = "\n\n".join(f"[{row.id}] {one_line(row.brief, 200)}\n{row.result}" for row in done)
        if missing := [row for row in rows if row.status != "done"]:
            result = f"{rows_not_done(missing)}\n\n{result}"
        result = "\n\n".join([*notes_on_table(task), result])
    async with step.journal.exclusive():
        return step.finish("done", result=result, data=data)


def notes_on_table(task: TaskRecord) -> list[str]:
    return [e.text for e in task.transcript if isinstance(e, Told) and e.kind == "warning"]


def stop_if_the_first_rows_fail(step: Step) -> None:
    """Halt a run whose first rows all fail alike. A resume does not, and can get past them."""
    task, record = step.task, step.view.record
    if not (task.parent and 0 < (task.created.row or 0) <= _FIRST_ROWS and record.attempt == 1):
        return
    first, rows = task.parent.subtasks[:_FIRST_ROWS], task.parent.subtasks
    causes = {(row.status, re.sub(r"\w*\d\w*", "", row.error or "")) for row in first}
    fail_alike = len(causes) == 1 and task.status == "failed" and len(rows) > _FIRST_ROWS
    if fail_alike and not (
        record.halted or task.parent.parent or any(r.status == "done" for r in rows)
    ):
        why = f"The first {_FIRST_ROWS} rows all failed, so the rest were not begun: {task.error}"
        step.journal.add(RunHalted(reason=why))


async def _create(step: Step, made: int) -> None:
    task, record, limits = step.task, step.view.record, step.view.limits
    recorded = step.view.roster.stand_ins.get(ROW_BRIEFS)
    rows: RowBriefs = recorded(task) if recorded else await _briefs(step)
    if not rows.briefs:
        async with step.journal.exclusive():
            return step.finish("done", result="There are no rows.", data=[])
    job, own = record.started.map, task.created
    alike = own.model_dump(include={"checklist", "checks", "result_type"}, exclude_defaults=True)
    alike["agent"] = job.agent if job and not task.parent else task.addressee
    if needs := [need for need in own.needs if need != own.for_each]:
        alike["needs"] = needs
    # A map can go on from any row. Other rows may come from a file that changes, so they are whole.
    at_once = len(rows.briefs) if task.parent else _CREATED_AT_ONCE
    for start in range(made, len(rows.briefs), at_once):
        async with step.journal.exclusive():
            if len(record.tasks) - 1 + len(rows.briefs) - start > limits.subtasks:
                raise reached("subtasks", limits.subtasks)
            for note in rows.notes:
                step.add(Told(kind="warning", text=note))
            for place, brief in enumerate(rows.briefs[start : start + at_once], start):
                label = f"{task.id if task.parent else 'row'}-{place + 1}"
                stop = rows.stops.get(place)
                create_task(
                    step, TaskCreated(brief=brief, label=label, row=place + 1, stop=stop, **alike)
                )
        await step.journal.commit()
    return None


async def _briefs(step: Step) -> RowBriefs:
    task, job = step.task, step.view.record.started.map
    if job and not task.parent:
        stored = await step.resources.blobs.fetch(job.digest)
        return await in_thread(lambda: RowBriefs.model_validate_json(stored.read_bytes()))
    from retinue.toolkit.tables.grid import as_text

    try:
        columns, rows, notes = await _table_for(step)
        template = RowTemplate(task.brief, columns) if rows else None
    except InputError as error:
        problem = without_install_command(error)
        raise TaskEnded("failed", f"its for_each cannot be done: {problem}") from None
    if template and template.used:
        return RowBriefs.of([template.fill(row, as_text) for row in rows], notes)
    cells = (zip(columns, map(as_text, row), strict=True) for row in rows)
    shown = ("\n".join(f"{name}: {cell}" for name, cell in row) for row in cells)
    return RowBriefs.of([f"{task.brief}\n\nDo that for this one:\n{row}" for row in shown], notes)


async def _table_for(step: Step) -> tuple[list[str], list[list[Any]], Sequence[str]]:
    from retinue.toolkit.tables.rows import read_rows

    source = step.task.created.for_each or ""
    if listing := next((need for need in step.task.needs if need.id == source), None):
        items = _list_in(listing)
        if items and all(isinstance(item, dict) for item in items):
            columns = [*{key: None for item in items for key in item}]
            return columns, [[item.get(key) for key in columns] for item in items], ()
        return ["item"], [[item] for item in items], ()
    # Its delegator was allowed to read it, which the agent of the rows need not be.
    if not (file := step.outermost.view.record.files.get(source)):
        raise InputError(f"the workspace has no file {source!r}")
    table = await in_thread(read_rows, await step.resources.blobs.fetch(file.digest), source)
    return table.columns, table.rows, table.notes


def _list_in(task: TaskRecord) -> list[Any]:
    data = task.data
    if task.created.for_each:  # a row that is not done has left a gap
        return [value for value in data if value is not None]
    if isinstance(data, dict):
        lists = [value for value in data.values() if isinstance(value, list)]
        data = lists[0] if len(lists) == 1 else None
    if data is None:
        with suppress(ValueError):
            data = as_result_type(list[Any]).read(task.result or "")[1]
    if not isinstance(data, list):
        raise InputError(f"the result of {task.id} is no list")
    return data
