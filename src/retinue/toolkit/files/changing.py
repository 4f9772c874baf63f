"""`write_file`, `edit_file`, `delete_file` and `move_file`."""

from typing import Annotated

from pydantic import Field

from retinue.core.errors import Mistake
from retinue.core.files import File
from retinue.core.text import count
from retinue.core.threads import in_thread
from retinue.toolkit.adapters import built_in
from retinue.toolkit.documents.document import UnreadableDocument
from retinue.toolkit.documents.reader import HTML, format_of
from retinue.toolkit.documents.text import text_encoding
from retinue.toolkit.files.choosing import FilePath
from retinue.toolkit.tool import ToolContext

_LARGEST_EDITED = 20_000_000


@built_in(repeatable=True)
async def write_file(context: ToolContext, path: FilePath, content: str) -> str:
    """Create or replace a text file in the workspace."""
    return _wrote(context, await context.workspace.write(path, content.encode()))


@built_in()
async def edit_file(
    context: ToolContext,
    path: FilePath,
    old: Annotated[str, Field(min_length=1)],
    new: str,
    replace_all: bool = False,
) -> str:
    """Replace the one place in a file where the text `old` stands, or all of them."""
    workspace = context.workspace
    current = workspace.find(path)
    file = workspace.last_seen(path) or current  # the edit is meant for the text that it has read
    if file.size > _LARGEST_EDITED:
        raise Mistake(f"a file of over {_LARGEST_EDITED:,} bytes cannot be edited")
    content = await in_thread((await workspace.content_of(file)).read_bytes)
    edited, places = await in_thread(_edited, path, content, old, new, replace_all)
    said = _wrote(context, await workspace.write(path, edited))
    return f"{said} Replaced {count(places, 'place')}." if replace_all else said


@built_in()
async def delete_file(context: ToolContext, path: FilePath) -> str:
    """Delete a file of the workspace."""
    file = context.workspace.find(path)
    # Reading a file only to delete it is a waste, unless it holds another task's new work.
    is_given = file in context.workspace.record.inherited and not context.workspace.last_seen(path)
    await context.workspace.delete(path, over=file.version if is_given else None)
    return f"Deleted {path}."


@built_in()
async def move_file(context: ToolContext, path: FilePath, to: FilePath) -> str:
    """Move or rename a file of the workspace."""
    await context.workspace.move(path, to)
    return f"Moved {path} to {to}."


def _edited(path: str, content: bytes, old: str, new: str, everywhere: bool) -> tuple[bytes, int]:
    """The new content, in the file's own encoding and line breaks, and how many places changed."""
    suffix = format_of(path, content)
    try:
        if suffix not in (None, HTML):
            raise UnreadableDocument
        encoding = text_encoding(content)
        text = content.decode(encoding, "surrogateescape")
    except (UnreadableDocument, UnicodeError):
        raise Mistake(f"{path} is not plain text, so it cannot be edited") from None
    if "\r\n" in text:  # `read_file` shows every line break as \n
        with_crlf = [each.replace("\r\n", "\n").replace("\n", "\r\n") for each in (old, new)]
        old, new = with_crlf if with_crlf[0] in text else (old, new)
    if not (places := text.count(old)):
        how = " with raw=true" if suffix else ""
        raise Mistake(
            f"that text stands in 0 places in {path}. Read it{how}, and copy the text exactly."
        )
    if places > 1 and not everywhere:
        raise Mistake(
            f"that text stands in {count(places, 'place')} in {path}. "
            "Give more of the text around it, or set replace_all."
        )
    if len(text) + places * (len(new) - len(old)) > _LARGEST_EDITED:
        raise Mistake(f"an edit cannot make a file of over {_LARGEST_EDITED:,} characters")
    try:
        return text.replace(old, new).encode(encoding, "surrogateescape"), places
    except UnicodeEncodeError as error:
        raise Mistake(
            f"{path} is in {encoding}, which has no {error.object[error.start]!r}. "
            "Do without it, or write the whole file anew, which makes it UTF-8."
        ) from None


def _wrote(context: ToolContext, file: File) -> str:
    said = f"Wrote {file.path}: version {file.version}, {file.size:,} bytes."
    latest = context.workspace.table.get(file.path)
    if not latest or latest.version == file.version:
        return said
    return f"{said} Version {latest.version} merges it with changes that you have not seen."
