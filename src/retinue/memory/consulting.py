"""What an agent can ask of a knowledge base: to search it, to read a document, or to list them."""

from retinue.core.errors import Mistake, choices
from retinue.core.files import within, workspace_path
from retinue.core.source import Excerpt, Source, unread_note
from retinue.memory.knowledge import Catalogue, Knowledge
from retinue.memory.search import MOST_FOUND, Passage
from retinue.toolkit.documents.document import UnreadableDocument
from retinue.toolkit.documents.paging import Wanted, read_excerpt

_HITS = 6
_MOST_LISTED = 200


def consult(knowledge: Knowledge, query: str, path: str, wanted: Wanted) -> Excerpt:
    """A query searches under the path. Without one, a document is read, or a folder listed."""
    catalogue, path = knowledge.catalogue(), workspace_path("" if path == "/" else path)
    names = [*{**catalogue.documents, **catalogue.unread}]
    if path and not any(within(name, [path]) for name in names):
        raise Mistake(f"there is no document {path!r}. {choices(path, names)}")
    unread = {name: why for name, why in catalogue.unread.items() if within(name, [path])}
    if query:
        return _search(catalogue, query, path, wanted.page, unread)
    if path not in names:
        return _list(catalogue, path, wanted.page, unread)
    try:
        if path not in catalogue.documents:
            raise UnreadableDocument(unread[path])
        # Only a path that the scan has found is opened, so no name leads out of the folder.
        return read_excerpt(path, catalogue.documents[path].path, wanted)
    except UnreadableDocument as error:
        return Excerpt(f"({path} cannot be read: {error}.)", unread={path: str(error)})


def _search(
    catalogue: Catalogue, query: str, path: str, page: int, unread: dict[str, str]
) -> Excerpt:
    def is_wanted(passage: Passage) -> bool:
        return isinstance(passage.source, Source) and within(passage.source.path, [path])

    found = catalogue.index.search(query, MOST_FOUND, is_wanted)[(page - 1) * _HITS :]
    blocks = [f"{passage.source}\n{passage.text}" for passage in found[:_HITS]]
    blocks = blocks or ["Nothing was found." if page == 1 else "Nothing more was found."]
    if len(found) > _HITS:
        blocks.append(f"[There are more. Read on with page={page + 1}.]")
    sources = [passage.source for passage in found[:_HITS] if isinstance(passage.source, Source)]
    return Excerpt("\n\n".join(filter(None, [*blocks, unread_note(unread)])), sources, unread)


def _list(catalogue: Catalogue, folder: str, page: int, unread: dict[str, str]) -> Excerpt:
    about = {name: f"cannot be read: {why}" for name, why in unread.items()}
    for name, document in catalogue.documents.items():
        if within(name, [folder]):
            about[name] = (
                f"{document.extent}; {unread[name]}" if name in unread else document.extent
            )
    lines = [f"{name} ({about[name]})" for name in sorted(about)][(page - 1) * _MOST_LISTED :]
    if not lines and page > 1:
        raise Mistake(f"the list has fewer than {page} pages")
    if (more := len(lines) - _MOST_LISTED) > 0:
        lines[_MOST_LISTED:] = [f"[{more:,} more. Read on with page={page + 1}.]"]
    return Excerpt("\n".join(lines) or "There are no documents.", unread=unread)
