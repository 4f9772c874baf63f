"""Run one query within the limits, and show its rows."""

from collections.abc import Sequence
from itertools import islice

from retinue.core.errors import Mistake
from retinue.toolkit.sql.advice import explain_error, explain_nothing, warnings
from retinue.toolkit.sql.checks import check
from retinue.toolkit.sql.database import ROWS, Database, QueryError, Rows
from retinue.toolkit.sql.figures import written

CHARACTERS = 8000
CELL_CHARACTERS = 500
_COUNTED = 100_000
# Models miscount the lines of a longer result, so it ends with the number of its rows.
_EASY_TO_COUNT = 10


def run(database: Database, query: str) -> str:
    """A header line, a line for each row, and notes in brackets on what they do not show."""
    try:
        check(database, query)
        found = database.execute(query)
        lines, cut = _read(found)
    except QueryError as error:
        raise Mistake(explain_error(database, query, error)) from error
    rows = lines[1:]
    if cut:
        lines.append(
            f"[The first {len(rows)} of {_count(found, len(rows) + 1)} rows. The limit is {ROWS} "
            f"rows or {CHARACTERS} characters: filter, aggregate or use OFFSET.]"
        )
    elif len(rows) > _EASY_TO_COUNT:
        lines.append(f"[{len(rows)} rows.]")
    elif not rows:
        lines.append("[No rows.]")
    if rows in ([], ["0"], ["NULL"]):
        lines += [f"[{note}]" for note in explain_nothing(database, query)]
    return "\n".join([*lines, *warning_lines(database, query)])


def warning_lines(database: Database, query: str) -> list[str]:
    return [f"[Warning: {warning}.]" for warning in warnings(database, query)]


def _read(found: Rows) -> tuple[list[str], bool]:
    lines = [line_of(found.names)]
    size = 0
    for row in found:
        line = line_of(row)
        size += len(line) + 1
        if len(lines) > ROWS or (size > CHARACTERS and len(lines) > 1):
            return lines, True
        lines.append(line)
    return lines, False


def _count(found: Rows, seen: int) -> str:
    try:
        for _ in islice(found, _COUNTED - seen):
            seen += 1
    except QueryError:  # out of time, but the rows already read are good
        return f"at least {seen}"
    return f"at least {seen}" if seen == _COUNTED else str(seen)


def line_of(row: Sequence[object]) -> str:
    return _clip(" | ".join(_cell(value) for value in row), CHARACTERS)


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    if isinstance(value, float):
        return written(value)
    return _clip(str(value), CELL_CHARACTERS).replace("\r", "\\r").replace("\n", "\\n")


def _clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}... [{len(text) - most} more characters]"
