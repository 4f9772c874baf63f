"""An agent's tools in the forms that middleware expects, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool

from retinue.core.schemas import tool_schema
from retinue.engine.actions.action import Schema
from retinue.toolkit.adapters import as_tool
from retinue.toolkit.tool import Tool


class _Described(dict[str, Any]):
    """The schema of an action or a provider's tool, with the `name` that much middleware reads."""

    @property
    def name(self) -> str:
        return str(self.get("function", self).get("name") or self.get("type", ""))

    @property
    def description(self) -> str:
        return str(self.get("function", self).get("description", ""))


def for_middleware(tool: Tool) -> BaseTool:
    if isinstance(tool.source, BaseTool) and tool.source.name == tool.name:
        return tool.source
    return _stand_in(tool.name, tool.description, tool.parameters)


def offered_to_middleware(schemas: Sequence[Schema], own: Mapping[str, Tool]) -> list[Any]:
    tools = [own.get(schema.get("function", {}).get("name")) for schema in schemas]
    return [for_middleware(t) if t else _Described(s) for t, s in zip(tools, schemas, strict=True)]


def as_offered(tools: Sequence[Any], own: Mapping[str, Tool]) -> tuple[list[Schema], list[Any]]:
    """The functions' schemas, and the tools that only the provider's class knows how to send."""
    functions, others = list[Schema](), list[Any]()
    for given in tools:
        if isinstance(given, dict):
            (functions if "function" in given else others).append(dict(given))
            continue
        tool = own.get(getattr(given, "name", "")) or as_tool(given)
        described = tool.name, getattr(given, "description", tool.description), tool.parameters
        if (extras := getattr(given, "extras", None) or {}).get("defer_loading"):
            others.append(_stand_in(*described, extras=extras))
        else:
            functions.append(tool_schema(*described))
    return functions, others


def _stand_in(name: str, description: str, parameters: Schema, **more: Any) -> BaseTool:
    def refuse(**_: Any) -> None:
        raise NotImplementedError(f"{name} runs only through the middleware's handler.")

    return StructuredTool(
        name=name, description=description, args_schema=parameters, func=refuse, **more
    )
