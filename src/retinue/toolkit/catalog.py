"""The built-in tools by name. Each is imported when an agent first lists it."""

from dataclasses import replace
from functools import cache

from retinue.core.references import load_reference
from retinue.toolkit.tool import Tool

_CHANGING = ("write_file", "edit_file", "delete_file", "move_file")

_WHERE = {
    **{name: f"retinue.toolkit.files.reading:{name}" for name in ("read_file", "list_files")},
    **{name: f"retinue.toolkit.files.changing:{name}" for name in _CHANGING},
    "search_files": "retinue.toolkit.files.searching:search_files",
    **{name: f"retinue.toolkit.python:{name}" for name in ("exec_python", "python_input", "shell")},
    "sql": "retinue.toolkit.sql:SQL",
    "chart": "retinue.toolkit.chart:chart",
}

BUILT_IN_TOOLS = tuple(_WHERE)


@cache
def built_in_tool(name: str) -> Tool:
    tool: Tool = load_reference(_WHERE[name])
    return replace(tool, in_order=True, built_in=True)  # they all use the workspace
