"""Small files of records that people type or save from a spreadsheet, with each record's line."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from retinue.core.errors import InputError

MAX_BYTES = 20_000_000
SEPARATORS = ",;\t|"
HEADER_WITHIN = 20  # rows

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_OPENING_FENCE = re.compile(r"\s*(`{3,}|~{3,})[ \t]*[\w+-]*[ \t]*(?=[\r\n])")
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{5}")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB. Use a sample of it.")
    content = _decode(data)
    if content is None or "\0" in content:
        raise InputError(f"{path} is not text in UTF-8. Save it as CSV UTF-8 or as JSON Lines.")
    return io.StringIO(content, newline=None).read()


def _decode(data: bytes) -> str | None:
    """Unicode, or the Western code page that Excel uses. Detection misreads short files."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with suppress(UnicodeDecodeError):
        return data.decode("utf-16" if is_wide else "utf-8-sig")
    with suppress(UnicodeDecodeError):
        return None if _NOT_WESTERN.search(data) else data.decode("cp1252")
    return None


def without_fence(text: str) -> str:
    """A text that is one block pasted from Markdown loses its fence. Lines keep their numbers."""
    if not (opening := _OPENING_FENCE.match(text)):
        return text
    inside = "\n" * opening[0].count("\n") + text[opening.end() :]
    before, fence, after = inside.rpartition(opening[1])
    is_closed = fence and not after.strip() and before.rstrip(" \t").endswith(("\n", "\r"))
    return before if is_closed else inside


def json_values(content: str, example: str) -> Iterator[tuple[int, Any]]:
    """Each value and its line, whether they stand one after another or in a list."""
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


def csv_records(
    content: str, separator: str, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with its first line. Only `strict` reports bad ones."""
    reader = csv.reader(
        io.StringIO(content), delimiter=separator, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells) and cells != ["```"]:  # the end of a block pasted from Markdown
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"line {line}: {error}. Check its quotes.") from None
