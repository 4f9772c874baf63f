"""What a model is shown of an MCP tool's result."""

import base64
import json
from collections.abc import Sequence
from typing import Any

from retinue.core.decoding import text_of
from retinue.core.text import as_json
from retinue.toolkit.tool import ToolContext


async def shown(result: Any, context: ToolContext) -> str:
    parts = [await _block(block, context) for block in result.content]
    texts = [block.text for block in result.content if block.type == "text"]
    data = result.structured_content
    if data is not None and not _is_spelled_out(data, texts):
        parts.append(as_json(data))
    return "\n".join(parts)


async def _block(block: Any, context: ToolContext) -> str:
    if block.type == "text":
        return str(block.text)
    if block.type == "resource_link":
        about = (block.title or block.name, block.uri, block.mime_type, block.description)
        return f"[A link to a resource: {', '.join(map(str, filter(None, about)))}]"
    inner = getattr(block, "resource", block)
    if hasattr(inner, "text"):
        return f"[{inner.uri}]\n{inner.text}"
    content = base64.b64decode(inner.blob if hasattr(inner, "blob") else inner.data)
    if (inner.mime_type or "").startswith(("text/", "application/json")):
        return text_of(content)
    return await context.show(content, inner.mime_type or "application/octet-stream")


def _is_spelled_out(data: Any, texts: Sequence[str]) -> bool:
    """A server should repeat its structured content as text, but many give only a summary."""
    parsed = list(map(_parsed, texts))
    # The official SDKs put what is no object under one key, and give a list's items one by one.
    values = [data, *(data.values() if isinstance(data, dict) and len(data) == 1 else ())]
    return bool(texts) and any(value in (*texts, *parsed, texts, parsed) for value in values)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
