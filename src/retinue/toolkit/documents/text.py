"""Reading a file that is plain text. These functions block."""

import io
from pathlib import Path
from typing import TextIO

from retinue.core.decoding import encoding_of
from retinue.toolkit.documents.document import UnreadableDocument

NOT_TEXT = "it is neither text nor a PDF, DOCX, PPTX or XLSX file"

_SAMPLE = 256_000


def text_encoding(content: bytes) -> str:
    """The encoding in which to read and edit it. Raises `UnreadableDocument` if it is binary."""
    encoding = encoding_of(content)
    if (
        not encoding and b"\0" in content[:_SAMPLE]
    ):  # without one, it is a log in colour or the like
        raise UnreadableDocument(NOT_TEXT)
    return encoding if encoding and encoding != "ascii" else "utf-8"


def open_text(content: Path) -> TextIO:
    """Every line break reads as \\n. Raises `UnreadableDocument` if the file is binary."""
    with content.open("rb") as file:
        return content.open(encoding=text_encoding(file.read(_SAMPLE)), errors="replace")


def decoded(content: bytes) -> str:
    """The same as `open_text`, for bytes that are at hand."""
    return io.TextIOWrapper(io.BytesIO(content), text_encoding(content), "replace").read()
