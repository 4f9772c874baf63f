"""The `sql` tool: read-only queries on a run's SQLite, CSV, JSON, Excel and Parquet files."""

from typing import Any

from retinue.core.errors import Mistake
from retinue.toolkit.sql.briefing import describe
from retinue.toolkit.sql.opening import on_database
from retinue.toolkit.sql.query import run
from retinue.toolkit.tool import Tool, ToolContext

__all__ = ["SQL"]


async def _call(arguments: dict[str, Any], context: ToolContext) -> str:
    query = arguments.get("query")
    if not isinstance(query, str) or not query.strip():
        raise Mistake("Give one SELECT statement as `query`.")
    return await on_database(context.files, lambda database: run(database, query))


async def _brief(context: ToolContext) -> str:
    try:
        return await on_database(context.files, lambda database: describe(database, context.text))
    except Mistake as trouble:
        return str(trouble)


SQL = Tool(
    name="sql",
    description="Run one read-only SQL query on the attached data.",
    parameters={
        "type": "object",
        "properties": {"query": {"type": "string"}},
        "required": ["query"],
    },
    call=_call,
    brief=_brief,
    repeatable=True,
)
