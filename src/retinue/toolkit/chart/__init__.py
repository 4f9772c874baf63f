"""The `chart` tool: a query's rows as a PNG in the workspace."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from importlib.util import find_spec
from itertools import islice
from typing import Annotated, Any

from retinue.core.errors import Mistake, missing_extra
from retinue.core.threads import in_thread
from retinue.toolkit.adapters import built_in
from retinue.toolkit.chart.plot import Kind, Plot
from retinue.toolkit.sql.advice import explain_error, explain_nothing
from retinue.toolkit.sql.checks import check
from retinue.toolkit.sql.database import Database, QueryError
from retinue.toolkit.sql.opening import on_database
from retinue.toolkit.sql.query import line_of, warning_lines
from retinue.toolkit.tool import ToolContext

_MOST_ROWS = {"bar": 60, "pie": 12, "line": 5000, "scatter": 5000}
_MOST_SERIES = 8
_MOST_CHARACTERS = 16_000_000
_ROWS_SHOWN = 60


@built_in(repeatable=True)
async def chart(
    query: Annotated[str, "Selects the labels or x, then a number column for each series"],
    kind: Kind,
    title: str,
    context: ToolContext,
) -> str:
    """Save a SQL query's rows as a PNG chart."""
    if not find_spec("matplotlib"):
        raise Mistake(str(missing_extra("Drawing a chart", "data")))
    from retinue.toolkit.chart.drawing import draw

    names, rows, notes = await on_database(context.files, lambda data: _fetch(data, query, kind))
    picture, legible = await in_thread(draw, _plot(kind, title, names, rows))
    file = await context.workspace.write(_path(title, context), picture)
    if len(rows) > _ROWS_SHOWN:
        notes.insert(0, f"[The first {_ROWS_SHOWN} of {len(rows)} rows. All are in the chart.]")
    if not legible:
        notes.append("[Warning: the chart's font lacks some characters of its labels.]")
    figures = map(line_of, [names, *rows[:_ROWS_SHOWN]])
    return "\n".join([f"Saved {file.path}, which shows:", *figures, *notes])


def _fetch(database: Database, query: str, kind: Kind) -> tuple[list[str], list[Any], list[str]]:
    most, size, rows = _MOST_ROWS[kind], 0, []
    try:
        check(database, query)
        found = database.execute(query)
        for row in islice(found, most + 1):
            if (size := size + len(repr(row))) > _MOST_CHARACTERS:
                raise Mistake("The rows are too large to draw. Select short labels and numbers.")
            rows.append(row)
    except QueryError as error:
        raise Mistake(explain_error(database, query, error)) from error
    if not rows:
        raise Mistake(" ".join(["The query found no rows.", *explain_nothing(database, query)]))
    if len(rows) > most:
        raise Mistake(f"A {kind} chart takes at most {most} rows. Aggregate, or use LIMIT.")
    return found.names, rows, warning_lines(database, query)


def _plot(kind: Kind, title: str, names: list[str], rows: list[Sequence[Any]]) -> Plot:
    columns = list(zip(*rows, strict=True))
    # A label may take several columns, such as a first and a last name.
    first = next((n for n in range(1, len(columns)) if _is_numeric(columns[n])), 0)
    if not first or not all(map(_is_numeric, columns[first:])):
        raise Mistake("Select the labels or x first, and after them only numbers.")
    series = [(names[n], [_number(v) for v in columns[n]]) for n in range(first, len(columns))]
    if len(series) > (most := 1 if kind == "pie" else _MOST_SERIES):
        raise Mistake(f"A {kind} chart takes at most {most} series. Select fewer numbers.")
    if kind == "pie" and not (all(v >= 0 for v in series[0][1]) and any(series[0][1])):
        raise Mistake("A pie cannot show negative or missing values, or only zeros. Use a bar.")
    labels = [" ".join("(none)" if v is None else line_of([v]) for v in r[:first]) for r in rows]
    positions = list(map(_number, columns[0])) if first == 1 and _is_numeric(columns[0]) else None
    return Plot(kind, title, names[0] if first == 1 else "", labels, positions, series)


def _is_numeric(values: Sequence[object]) -> bool:
    present = [value for value in values if value is not None]
    return bool(present) and all(isinstance(value, int | float | Decimal) for value in present)


def _number(value: float | Decimal | None) -> float:
    return float(value) if value is not None and math.isfinite(value) else math.nan


def _path(title: str, context: ToolContext) -> str:
    """Named after the title, where the agent may write. Only the task's own chart is replaced."""
    workspace = context.workspace
    folder = next(iter(workspace.writes), "")
    stem = f"{folder}/".lstrip("/") + (
        re.sub(r"\W+", "-", title.lower())[:50].strip("-") or "chart"
    )
    taken = {path for path, file in workspace.record.files.items() if file.task != context.task}
    path, number = f"{stem}.png", 1
    while path in taken:
        path = f"{stem}-{(number := number + 1)}.png"
    return path
