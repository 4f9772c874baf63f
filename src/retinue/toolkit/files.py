"""`read_file`, `write_file`, `edit_file`, `list_files` and `search_files`."""

import codecs
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, TextIO

from pydantic import AfterValidator, Field

from retinue.core.errors import Mistake
from retinue.core.files import File, within, workspace_path
from retinue.core.media import PDF, media_type_at, most_bytes
from retinue.core.pdf import text_for_a_model
from retinue.core.text import count, one_line, some_of
from retinue.core.threads import in_thread
from retinue.toolkit.adapters import built_in
from retinue.toolkit.tool import ToolContext

_PAGE = 10_000
_MOST_LISTED = 200
_MOST_MATCHES = 50
_LARGEST_EDITED = 20_000_000

# In its one spelling, so that an approval rule about a path sees the file that is meant.
FilePath = Annotated[str, AfterValidator(workspace_path)]
Page = Annotated[int, Field(ge=1)]


@built_in(repeatable=True)
async def read_file(context: ToolContext, path: FilePath, page: Page = 1) -> str:
    """Read a file of the workspace."""
    file = context.workspace.find(path)
    context.workspace.mark_seen(file)
    content = await context.workspace.content_of(file)
    media_type = await in_thread(media_type_at, content)
    if media_type and file.size <= most_bytes(media_type):
        return await context.show(await in_thread(content.read_bytes), media_type, file.path)
    text, more = await in_thread(_read_page, file, content, page, media_type == PDF)
    if not text and page > 1:
        raise Mistake(f"{file.path} has fewer than {page} pages")
    if more:
        pages = file.size // _PAGE + 1
        return f"{text}\n[Page {page} of about {pages:,}. Read on with page={page + 1}.]"
    return text or "(The file is empty.)"


@built_in(repeatable=True)
async def write_file(context: ToolContext, path: FilePath, content: str) -> str:
    """Create or replace a text file in the workspace."""
    return _wrote(await context.workspace.write(path, content.encode()))


@built_in()
async def edit_file(
    context: ToolContext, path: FilePath, old: Annotated[str, Field(min_length=1)], new: str
) -> str:
    """Replace the one place in a file where the text `old` stands."""
    file = context.workspace.find(path)
    if file.size > _LARGEST_EDITED:
        raise Mistake(f"a file of over {_LARGEST_EDITED:,} bytes cannot be edited")
    content = await in_thread((await context.workspace.content_of(file)).read_bytes)
    if b"\r\n" in content:  # `read_file` shows every line break as \n
        old, new = (text.replace("\r\n", "\n").replace("\n", "\r\n") for text in (old, new))
    if (places := content.count(old.encode())) != 1:
        advice = (
            "Give more of the text around it."
            if places
            else "Read the file, and copy the text exactly."
        )
        raise Mistake(f"that text stands in {count(places, 'place')} in {file.path}. {advice}")
    return _wrote(await context.workspace.write(path, content.replace(old.encode(), new.encode())))


@built_in(repeatable=True)
async def list_files(context: ToolContext, folder: str = "", page: Page = 1) -> str:
    """List the workspace's files."""
    files = _under(context, folder)[(page - 1) * _MOST_LISTED :]
    if not files and page > 1:
        raise Mistake(f"the list has fewer than {page} pages")
    lines = [
        f"{f.path} ({f.size:,} bytes, version {f.version} by {f.author or 'the user'})"
        for f in files[:_MOST_LISTED]
    ]
    if len(files) > _MOST_LISTED:
        more = len(files) - _MOST_LISTED
        lines.append(f"[{more:,} more. Read on with page={page + 1}, or name a folder.]")
    return "\n".join(lines) or "There are no files."


@built_in(repeatable=True)
async def search_files(
    context: ToolContext,
    text: Annotated[str, Field(min_length=1)],
    folder: str = "",
    page: Page = 1,
) -> str:
    """Find the lines that hold a text, in any case."""
    files = {file: await context.workspace.content_of(file) for file in _under(context, folder)}
    unread: list[str] = []
    start = min((page - 1) * _MOST_MATCHES, sum(file.size for file in files))
    matches = islice(_matches(files, text.casefold(), unread), start, start + _MOST_MATCHES + 1)
    lines = await in_thread(lambda: list(matches))
    if not lines and page > 1:
        raise Mistake(f"the matches have fewer than {page} pages")
    if len(lines) > _MOST_MATCHES:
        lines[-1] = f"[There are more. Read on with page={page + 1}, or search for a longer text.]"
    if not unread:
        return "\n".join(lines) or "No line holds that text."
    found = "\n".join(lines) or "No line of the text files holds that text."
    return f"{found}\n[Not searched, since they are not text: {some_of(unread)}]"


def _wrote(file: File) -> str:
    return f"Wrote {file.path}: version {file.version}, {file.size:,} bytes."


def _under(context: ToolContext, folder: str) -> list[File]:
    folders = [workspace_path("" if folder == "/" else folder)]
    return [
        file for path, file in sorted(context.workspace.files().items()) if within(path, folders)
    ]


def _open_text(content: Path) -> TextIO | None:
    """None for a file that is not text."""
    with content.open("rb") as file:
        start = file.read(8192)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.open(encoding="utf-16", errors="replace")
    if b"\0" in start or start.startswith(b"%PDF-"):
        return None
    return content.open(encoding="utf-8-sig", errors="replace")


def _read_page(file: File, content: Path, page: int, is_a_pdf: bool) -> tuple[str, bool]:
    other = f"({file.path} is not text. It has {file.size:,} bytes.)"
    with _open_text(content) or io.StringIO(
        text_for_a_model(content) if is_a_pdf else other
    ) as text:
        pages = iter(lambda: text.read(_PAGE), "")
        return next(islice(pages, min(page - 1, file.size), None), ""), bool(text.read(1))


def _matches(files: dict[File, Path], wanted: str, unread: list[str]) -> Iterator[str]:
    """The lines that hold the text. The files that are not text are added to `unread`."""
    for file, content in files.items():
        if not (text := _open_text(content)):
            unread.append(file.path)
            continue
        with text:
            for number, line in enumerate(text, 1):
                if (place := line.casefold().find(wanted)) >= 0:
                    shown = f"…{line[place - 80 :]}" if place > 80 else line
                    yield f"{file.path}:{number}: {one_line(shown, 200)}"
