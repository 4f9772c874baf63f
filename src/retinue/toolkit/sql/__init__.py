"""The `sql` tool: read-only queries on a run's SQLite files."""

import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any

from retinue.core.errors import Mistake
from retinue.core.threads import in_thread
from retinue.toolkit.sql.briefing import describe
from retinue.toolkit.sql.database import Database, sqlite_files
from retinue.toolkit.sql.query import run
from retinue.toolkit.tool import Tool, ToolContext

__all__ = ["SQL"]

_NO_DATABASE = "No SQLite database is attached. The user can attach one with --file."


async def _call(arguments: dict[str, Any], context: ToolContext) -> str:
    query = arguments.get("query")
    if not isinstance(query, str) or not query.strip():
        raise Mistake("Give one SELECT statement as `query`.")
    return await _on_database(run, query, context)


async def _brief(context: ToolContext) -> str:
    try:
        return await _on_database(describe, context.text, context)
    except Mistake as trouble:
        return str(trouble)


async def _on_database(
    work: Callable[[Database, str], str], text: str, context: ToolContext
) -> str:
    abandoned = threading.Event()

    def blocking() -> str:
        files = sqlite_files(context.files)
        if not files:
            raise Mistake(_NO_DATABASE)
        try:
            with closing(Database(files, abandoned)) as database:
                return work(database, text)
        except sqlite3.Error as error:
            raise Mistake(f"Cannot read {', '.join(files)}: {error}.") from error

    try:
        return await in_thread(blocking)
    finally:
        abandoned.set()


SQL = Tool(
    name="sql",
    description="Run one read-only SQLite query on the attached databases.",
    parameters={
        "type": "object",
        "properties": {"query": {"type": "string"}},
        "required": ["query"],
    },
    call=_call,
    brief=_brief,
    repeatable=True,
)
