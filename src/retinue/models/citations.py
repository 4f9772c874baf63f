"""Keeping the sources that a provider's own tools have cited, which its text alone would lose."""

import re
from typing import Any

from langchain_core.messages import AIMessage

from retinue.core.text import one_line, storable

_ENDS = r"(?![\w/%#?=&-]|\.\w)"  # a longer address is another source


def with_sources(text: str, message: AIMessage) -> str:
    """The text, and after it each cited source that it does not name itself."""
    blocks: list[Any] = message.content_blocks
    notes = (note for block in blocks for note in block.get("annotations") or ())
    sources: dict[str, str] = {}
    for note in notes:
        about = note.get("url_citation") or note.get("value") or note
        url, title = about.get("url"), one_line(about.get("title") or "", 200)
        if (source := url or title) and not re.search(re.escape(source) + _ENDS, text):
            sources.setdefault(source, f"- {title}: {url}" if url and title else f"- {source}")
    return storable("\n".join([text, "", "Sources:", *sources.values()])) if sources else text
