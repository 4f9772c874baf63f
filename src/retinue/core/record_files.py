"""Small files of records that people type or paste, with each record's line."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from retinue.core.decoding import text_of
from retinue.core.errors import InputError

MAX_MEGABYTES = 20
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_OPENING_FENCE = re.compile(r"\s*(`{3,}|~{3,})[ \t]*[\w+-]*[ \t]*(?=[\r\n])")


def read_text(path: Path) -> str:
    """Read a text file, with \\n for every line break and no fence. Raises `InputError`."""
    try:
        with path.open("rb") as file:
            data = file.read((MAX_MEGABYTES << 20) + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_MEGABYTES << 20:
        raise InputError(f"{path} is over {MAX_MEGABYTES} MB. Use a sample of it.")
    if "\0" in (content := unwrapped(text_of(data))):
        raise InputError(f"{path} is not text. Save it as CSV UTF-8 or as JSON Lines.")
    return io.StringIO(content, newline=None).read()


def unwrapped(text: str) -> str:
    """Strip what programs put around a text: byte order marks, padding, or a Markdown fence."""
    return _without_fence(text.lstrip("\ufeff").rstrip("\0\x1a"))


def _without_fence(text: str) -> str:
    """A text that is one block pasted from Markdown loses its fence. Lines keep their numbers."""
    if not (opening := _OPENING_FENCE.match(text)):
        return text
    inside = "\n" * opening[0].count("\n") + text[opening.end() :]
    before, fence, after = inside.rpartition(opening[1])
    is_closed = fence and not after.strip() and before.rstrip(" \t").endswith(("\n", "\r"))
    return before if is_closed else inside


def json_values(content: str, example: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with its line, whether they follow each other or are in a list."""
    decoder, line, position = json.JSONDecoder(), 1, 0
    while position < len(content):
        if content[position] in " \t\r\n,[]":
            line += content[position] == "\n"
            position += 1
            continue
        try:
            value, end = decoder.raw_decode(content, position)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"line {line}: this is not JSON ({getattr(error, 'msg', 'too large a value')}). "
                f"A line looks like {example}."
            ) from None
        yield line, value
        line += content.count("\n", position, end)
        position = end
