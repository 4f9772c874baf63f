"""Reading a file that is plain text. These functions block."""

import io
from pathlib import Path
from typing import TextIO

from retinue.core.decoding import encoding_of
from retinue.toolkit.documents.document import UnreadableDocument

NOT_TEXT = "it is neither text nor a PDF, DOCX, PPTX or XLSX file"

_SAMPLE = 20_000_001  # all of any file that can be edited, so that both see the same text


def text_encoding(content: bytes, *, is_whole: bool = True) -> str:
    """The encoding in which to read and edit it. Raises `UnreadableDocument` if it is binary."""
    if not (encoding := encoding_of(content, is_whole=is_whole)):
        raise UnreadableDocument(NOT_TEXT)
    return encoding


def open_text(content: Path) -> TextIO:
    """Every line break reads as \\n. Raises `UnreadableDocument` if the file is binary."""
    with content.open("rb") as file:
        start = file.read(_SAMPLE)
    encoding = text_encoding(start, is_whole=len(start) < _SAMPLE)
    return content.open(encoding=encoding, errors="replace")


def decoded(content: bytes) -> str:
    """The same as `open_text`, for bytes that are at hand."""
    return io.TextIOWrapper(io.BytesIO(content), text_encoding(content), "replace").read()
