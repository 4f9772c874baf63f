"""Run one query within the limits, and show its rows."""

import sqlite3
from itertools import islice

from retinue.core.errors import Mistake
from retinue.toolkit.sql.advice import explain_error, explain_nothing
from retinue.toolkit.sql.database import Database

ROWS = 100
CHARACTERS = 8000
CELL_CHARACTERS = 500
_COUNTED = 100_000


def run(database: Database, query: str) -> str:
    """A header line, a line for each row, and a note in brackets for anything left out."""
    try:
        cursor = database.execute(query)
        lines, cut = _read(cursor)
    except (sqlite3.Error, ValueError) as error:
        raise Mistake(explain_error(database, query, error)) from error
    rows = lines[1:]
    if cut:
        lines.append(
            f"[The first {len(rows)} of {_count(cursor, len(rows) + 1)} rows. The limit is {ROWS} "
            f"rows or {CHARACTERS} characters: filter, aggregate or use OFFSET.]"
        )
    elif not rows:
        lines.append("[No rows.]")
    if rows in ([], ["0"], ["NULL"]):
        lines += [f"[{note}]" for note in explain_nothing(database, query)]
    return "\n".join(lines)


def _read(cursor: sqlite3.Cursor) -> tuple[list[str], bool]:
    lines = [_line([column[0] for column in cursor.description or ()])]
    size = 0
    for row in cursor:
        line = _line(row)
        size += len(line) + 1
        if len(lines) > ROWS or (size > CHARACTERS and len(lines) > 1):
            return lines, True
        lines.append(line)
    return lines, False


def _count(cursor: sqlite3.Cursor, seen: int) -> str:
    try:
        for _ in islice(cursor, _COUNTED - seen):
            seen += 1
    except sqlite3.Error:  # out of time, but the rows already read are good
        return f"at least {seen}"
    return f"at least {seen}" if seen == _COUNTED else str(seen)


def _line(row: list[object]) -> str:
    return _clip(" | ".join(_cell(value) for value in row), CHARACTERS)


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    if isinstance(value, float):
        return f"{value:.13g}"  # hides the binary noise of a long sum
    return _clip(str(value), CELL_CHARACTERS).replace("\r", "\\r").replace("\n", "\\n")


def _clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}... [{len(text) - most} more characters]"
