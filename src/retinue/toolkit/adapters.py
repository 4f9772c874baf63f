"""Making a `Tool` of whatever an agent lists."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_core.tools import BaseTool

from retinue.core.errors import ConfigError
from retinue.toolkit.functions import from_function
from retinue.toolkit.langchain_tools import from_langchain
from retinue.toolkit.tool import Tool

_LONGEST_NAME = 64


def as_tool(source: Any) -> Tool:
    if isinstance(source, Tool):
        return source
    if isinstance(source, BaseTool):
        tool = from_langchain(source)
    elif type(source).__name__ == "Team" and hasattr(source, "graph"):
        raise ConfigError("a team is no tool. Make it a specialist, as in Agent(..., graph=team)")
    elif callable(source):
        tool = from_function(source)
    else:
        raise ConfigError(f"a tool is a function, a LangChain tool or a name, not {source!r}")
    if tool.name in ("<lambda>", ""):
        raise ConfigError(f"{tool.name!r} tells a model nothing. Give the tool a name")
    name = _allowed(tool.name)
    return tool if name == tool.name else replace(tool, name=name, aliases=[tool.name])


def built_in(**traits: Any) -> Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a function, with `traits` for the other fields of `Tool`."""
    return lambda function: replace(from_function(function), **traits)


def _allowed(name: str) -> str:
    """Providers take only ASCII letters, digits, '_' and '-'. A digest stands for what is lost."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if name.isascii() and len(name) <= _LONGEST_NAME:
        return plain
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{plain.strip('_')[: _LONGEST_NAME - 7] or 'tool'}_{digest}"
