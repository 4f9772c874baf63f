"""The text of a PDF. These functions block."""

from functools import lru_cache
from pathlib import Path

from retinue.core.errors import missing_extra
from retinue.core.text import storable


def pages_of(path: Path) -> list[str]:
    try:
        from pypdf import PdfReader
    except ImportError:
        raise missing_extra("Reading PDF files", "memory") from None
    return [storable(page.extract_text()) for page in PdfReader(path).pages]


@lru_cache(maxsize=8)
def text_for_a_model(content: Path) -> str:
    """The pages of a stored content, which never changes, or else why they cannot be read."""
    try:
        pages = pages_of(content)
    except Exception as error:  # a damaged file may trip the library in any way
        return f"(Its text cannot be read: {error} Say so if the answer depends on it.)"
    if not any(map(str.strip, pages)):
        return "(It has no text, and may be a scan. Say so if the answer depends on it.)"
    return "\n\n".join(f"Page {number}:\n{text}" for number, text in enumerate(pages, 1))
