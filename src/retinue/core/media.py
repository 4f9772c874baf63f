"""Images and PDFs that a model is shown. The journal holds a reference, and the store the bytes."""

import base64
import binascii
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

PDF = "application/pdf"
MAX_IMAGE_BYTES = 3_750_000
"""The largest image that is sent. Its base 64 takes 5 MB, Anthropic's and Bedrock's limit."""
MAX_PDF_BYTES = 10_000_000
MAX_IN_RESULTS = 5
"""The most images and PDFs in one tool's result, and in all the results of one prompt."""
MAX_ATTACHED = 20
MAX_ATTACHED_BYTES = 15_000_000
"""The most attached bytes in a prompt. Their base 64 takes 20 MB, which is Gemini's limit."""

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    PDF: rb"(?:\xef\xbb\xbf)?\s*%PDF-\d",
}
MEDIA_TYPES = tuple(_SIGNATURES)

_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,(.*)", re.DOTALL)


class Media(BaseModel, frozen=True):
    digest: str = ""
    media_type: str = ""
    name: str | None = None
    """The file's path, if it is a file of the workspace."""
    as_text: bool | None = None
    """Whether the file is a PDF that is too large to be sent as it is."""
    block: dict[str, Any] | None = None
    """A content block that names a URL or a provider's own file, in place of a digest."""


class Content(NamedTuple):
    data: bytes
    media_type: str
    name: str | None


def media_type_of(start: bytes) -> str | None:
    """Tell a file's type by its first bytes. Providers refuse an image of a misstated type."""
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, start)), None)


def media_type_at(path: Path) -> str | None:
    with path.open("rb") as file:
        return media_type_of(file.read(16))


def most_bytes(media_type: str) -> int:
    return MAX_PDF_BYTES if media_type == PDF else MAX_IMAGE_BYTES


def content_in(block: Mapping[str, Any]) -> Content | None:
    """What one of LangChain's standard content blocks holds, unless it only points to that.

    Raises `ValueError` if its base 64 is damaged.
    """
    name = block.get("filename") or (block.get("extras") or {}).get("filename")
    media_type, encoded = block.get("mime_type") or "", block.get("base64")
    if inline := _DATA_URL.fullmatch(str(block.get("url"))):
        media_type, encoded = inline.groups()
    if block["type"] == "text-plain" and isinstance(block.get("text"), str):
        return Content(block["text"].encode(errors="replace"), "text/plain", name)
    if not encoded:
        return None
    try:
        data = base64.b64decode("".join(str(encoded).split()), validate=True)
    except (binascii.Error, ValueError):
        raise ValueError(f"the base 64 of its {block['type']} block is damaged") from None
    return Content(data, media_type_of(data) or media_type, name)
