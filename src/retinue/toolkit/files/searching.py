"""`search_files`."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, NamedTuple

from retinue.core.errors import Mistake, choices
from retinue.core.files import File
from retinue.core.source import Excerpt, Source, unread_note
from retinue.core.text import count, one_line, some_of
from retinue.core.threads import in_thread
from retinue.toolkit.adapters import built_in
from retinue.toolkit.documents.document import Document, UnreadableDocument
from retinue.toolkit.documents.reader import HTML, format_of, read_document
from retinue.toolkit.documents.text import decoded, open_text
from retinue.toolkit.files.choosing import Glob, Page, chosen_files
from retinue.toolkit.files.queries import Finder, finder_for
from retinue.toolkit.tool import ToolContext

_FEWER_WORDS = "\n[Only those exact words were looked for. Try one word, or read the files.]"
_MOST_MATCHES = 50
_MOST_SECONDS = 120
_LARGEST_READ_WHOLE = 1_000_000


@built_in(repeatable=True)
async def search_files(
    context: ToolContext,
    text: Annotated[str, "in any case"] = "",
    pattern: Annotated[str, "a regular expression"] = "",
    folder: str = "",
    glob: Glob = "",
    per_file: Annotated[bool, "give only a count for each file"] = False,
    raw: Annotated[bool, "search HTML source"] = False,
    page: Page = 1,
) -> str:
    """Find the lines that hold a text or match a pattern, in files and documents."""
    search = _Search(finder_for(text, pattern), context.workspace.contents.path, raw)
    files = await chosen_files(context.workspace, folder, glob)
    if not files and folder.strip("./ ") and not glob:  # "no match" would say that it was searched
        known = [*context.workspace.files()]
        raise Mistake(f"there is no folder or file {folder!r}. {choices(folder, known)}")
    try:
        found = await in_thread(search.excerpt, files, per_file, page)
        is_a_phrase = not found.sources and len(text.split()) > 1
        return context.cite(found) + (_FEWER_WORDS if is_a_phrase else "")
    finally:
        search.deadline = 0  # a call that is cancelled leaves no thread at work


class _Hit(NamedTuple):
    source: Source
    shown: str


class _Search:
    """Its methods block."""

    def __init__(self, find: Finder, path_of: Callable[[str], Path], raw: bool) -> None:
        self._find, self._path_of, self._raw = find, path_of, raw
        self.deadline = time.monotonic() + _MOST_SECONDS
        self._unread: dict[str, str] = {}
        self._in_markup: list[str] = []

    def excerpt(self, files: list[File], per_file: bool, page: int) -> Excerpt:
        hits: Iterable[_Hit] = (hit for file in files for hit in self._hits_in(file))
        if per_file:
            counts = Counter(hit.source.path for hit in hits).items()
            hits = (_Hit(Source(path=path), f"{path}: {count(n, 'line')}") for path, n in counts)
        start = min((page - 1) * _MOST_MATCHES, 2**62)
        found = list(islice(hits, start, start + _MOST_MATCHES + 1))
        if not found and page > 1:
            raise Mistake(f"the matches have fewer than {page} pages")
        lines = [hit.shown for hit in found[:_MOST_MATCHES]] or ["No line matches."]
        if len(found) > _MOST_MATCHES:
            lines.append(f"[There are more. Read on with page={page + 1}, or narrow the search.]")
        if self._in_markup:
            lines.append(f"[With raw=true, there is more in: {some_of(self._in_markup)}]")
        if self._unread:
            lines.append(unread_note(self._unread))
        sources = [] if per_file else [hit.source for hit in found[:_MOST_MATCHES]]
        return Excerpt("\n".join(lines), sources, self._unread)

    def _hits_in(self, file: File) -> Iterator[_Hit]:
        self._check_time()
        try:
            content = self._path_of(file.digest)
            with content.open("rb") as opened:
                start = opened.read(min(file.size, _LARGEST_READ_WHOLE))
            suffix = format_of(file.path, start)
            if suffix == HTML and not self._raw:
                yield from self._in_page(file, content, start)
            elif suffix and suffix != HTML:
                yield from self._in_document(file, read_document(content, suffix, file.digest))
            else:
                yield from self._in_text(file, content, start)
        except UnreadableDocument as error:
            self._unread[file.path] = str(error)
        except OSError as error:
            self._unread[file.path] = error.strerror or "it cannot be opened"

    def _in_page(self, file: File, content: Path, start: bytes) -> list[_Hit]:
        """An agent that renames something in a repository must learn of the markup's hits too."""
        in_source = list(self._in_text(file, content, start))
        try:
            in_text = list(self._in_document(file, read_document(content, HTML, file.digest)))
        except UnreadableDocument:
            return in_source
        if len(in_source) > len(in_text):
            self._in_markup.append(file.path)
        return in_text

    def _in_document(self, file: File, document: Document) -> Iterator[_Hit]:
        if document.gaps:
            self._unread[file.path] = document.gaps
        for part in document.parts:
            for number, line in enumerate(part.text.split("\n"), 1):
                # A phrase must be found though a word of it is in bold.
                plain = line.replace("*", "").replace("\xa0", " ")
                if shown := self._match(line) or (plain != line and self._match(plain)):
                    source = document.source(file.path, part, number)
                    yield _Hit(source, f"{source} {shown}")

    def _in_text(self, file: File, content: Path, start: bytes) -> Iterator[_Hit]:
        if file.size > len(start):
            with open_text(content) as lines:
                yield from self._in_lines(file, (line.removesuffix("\n") for line in lines))
            return
        # Most files have no match, and those in ASCII can be passed over without decoding.
        is_plain = start.isascii() and b"\0" not in start
        if is_plain and self._find(start.decode().replace("\r\n", "\n")) < 0:
            return
        if self._find(text := decoded(start)) >= 0:
            yield from self._in_lines(file, text.removesuffix("\n").split("\n"))

    def _in_lines(self, file: File, lines: Iterable[str]) -> Iterator[_Hit]:
        for number, line in enumerate(lines, 1):
            if shown := self._match(line):
                yield _Hit(Source(path=file.path, line=number), f"{file.path}:{number}: {shown}")

    def _match(self, line: str) -> str | None:
        """The line around its first match, if it has one."""
        self._check_time()
        if (place := self._find(line)) < 0:
            return None
        return one_line(f"…{line[place - 80 :]}" if place > 80 else line, 200) or "(blank)"

    def _check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise Mistake(
                f"the search took over {_MOST_SECONDS} s. Name a folder or a glob, or search "
                "again: the documents that were read are now at hand"
            )
