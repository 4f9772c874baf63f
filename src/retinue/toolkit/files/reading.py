"""`read_file` and `list_files`."""

from typing import Annotated

from pydantic import Field

from retinue.core.errors import Mistake
from retinue.core.media import PDF, media_type_at, most_bytes
from retinue.core.source import Excerpt, Source
from retinue.core.threads import in_thread
from retinue.toolkit.adapters import built_in
from retinue.toolkit.documents.document import NoText, UnreadableDocument
from retinue.toolkit.documents.paging import Wanted, read_excerpt
from retinue.toolkit.documents.reader import HTML, format_of
from retinue.toolkit.files.choosing import FilePath, Glob, Page, chosen_files
from retinue.toolkit.photos import JPEG, report_too_large, scaled_down
from retinue.toolkit.tool import ToolContext

_MOST_LISTED = 200

Line = Annotated[int, Field(ge=0)]


@built_in(repeatable=True)
async def read_file(
    context: ToolContext,
    path: FilePath,
    page: Page = 1,
    start_line: Line = 0,
    end_line: Line = 0,
    raw: Annotated[bool, "HTML source, or a PDF as it looks"] = False,
) -> str:
    """Read a file of the workspace. A document gives its text."""
    file, wanted = context.workspace.find(path), Wanted(page, start_line, end_line, raw)
    context.workspace.mark_seen(file)
    content = await context.workspace.content_of(file)
    media_type = await in_thread(media_type_at, content)
    can_be_shown = media_type and file.size <= most_bytes(media_type)

    async def as_it_looks() -> str:
        assert media_type
        shown = await context.show(await in_thread(content.read_bytes), media_type, file.path)
        return context.cite(Excerpt(shown, [Source(path=file.path)]))

    if can_be_shown and (raw or media_type != PDF):
        return await as_it_looks()
    if media_type and media_type != PDF:
        if scaled := await in_thread(scaled_down, content):
            shown = await context.show(scaled, JPEG, file.path)
            return context.cite(Excerpt(shown, [Source(path=file.path)]))
        context.unread.update(report_too_large(file.path))
        return f"({file.path} is an image of {file.size:,} bytes, which is too large to show.)"
    try:
        excerpt = await in_thread(read_excerpt, file.path, content, wanted, file.digest)
    except UnreadableDocument as error:
        said = f"({file.path}, of {file.size:,} bytes, cannot be read: {error}.)"
        context.cite(Excerpt(said, unread={file.path: str(error)}))
        is_worth_a_look = can_be_shown and isinstance(error, NoText)
        return f"{said}\n{await as_it_looks()}" if is_worth_a_look else said
    has_source = format_of(file.path) == HTML and not raw
    return context.cite(excerpt) + ("\n[For its source, read with raw=true.]" if has_source else "")


@built_in(repeatable=True)
async def list_files(
    context: ToolContext, folder: str = "", glob: Glob = "", page: Page = 1
) -> str:
    """List the workspace's files."""
    files = (await chosen_files(context.workspace, folder, glob))[(page - 1) * _MOST_LISTED :]
    if not files and page > 1:
        raise Mistake(f"the list has fewer than {page} pages")
    lines = [
        f"{f.path} ({f.size:,} bytes, version {f.version} by {f.author or 'the user'})"
        for f in files[:_MOST_LISTED]
    ]
    if len(files) > _MOST_LISTED:
        more = len(files) - _MOST_LISTED
        lines.append(f"[{more:,} more. Read on with page={page + 1}, or name a folder.]")
    return "\n".join(lines) or ("No file matches that glob." if glob else "There are no files.")
