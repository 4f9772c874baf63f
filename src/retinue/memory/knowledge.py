"""A folder of documents, indexed so that only what changed is read again."""

import hashlib
import logging
import os
import stat
import threading
import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from retinue.core.errors import ConfigError
from retinue.core.files import MAX_FILES
from retinue.core.source import Source
from retinue.core.text import has_control_characters, storable
from retinue.memory.items import MemoryItems, Place
from retinue.memory.passages import passages_of
from retinue.memory.search import Index, Meanings, Passage
from retinue.toolkit.documents import document as limits
from retinue.toolkit.documents.document import Document, Part, UnreadableDocument
from retinue.toolkit.documents.reader import format_of, read_document
from retinue.toolkit.documents.text import decoded

logger = logging.getLogger("retinue")

PLACE = ("knowledge",)
AGENTS_PLACE = "agent-knowledge"

_TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".rst", ".csv", ".tsv")
_READER = 2
"""An entry that another reader has made is made again."""


@dataclass(frozen=True)
class IndexedDocument:
    """A document of the folder that can be read."""

    path: Path
    extent: str
    """Its length in words, such as "3 pages"."""


@dataclass(frozen=True)
class Catalogue:
    """The folder as it was when it was last looked at."""

    index: Index
    documents: dict[str, IndexedDocument] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
    """The files that were left out, wholly or in part, each with why."""


class Knowledge:
    """Its methods block."""

    def __init__(self, folder: Path, items: MemoryItems, place: Place, meanings: Meanings) -> None:
        self._folder, self._items, self._place, self._meanings = folder, items, place, meanings
        self._lock = threading.Lock()
        self._stamps: dict[str, tuple[Path, list[int]]] | None = None
        self._indexed = Catalogue(Index([], meanings))
        self._others: dict[str, str] = {}

    def catalogue(self) -> Catalogue:
        """The folder as it is now."""
        self.refresh()
        return replace(self._indexed, unread=self._indexed.unread | self._others)

    def forget(self) -> None:
        self._stamps = None

    def refresh(self) -> list[str]:
        """Bring the index up to date. Returns the documents that had to be read."""
        with self._lock:
            stamps, others = _scan(self._folder.resolve())
            for name in sorted(others.keys() - self._others.keys()):
                logger.warning("The knowledge base leaves out %s: %s", name, others[name])
            self._others = others
            if stamps == self._stamps:
                return []
            stored = {item.key: item for item in self._items.items(*self._place)}
            read, passages, documents, unread = [], [], {}, {}
            for name, (path, stamp) in stamps.items():
                known = stored[name].value if name in stored else {}
                try:
                    entry = self._entry(name, path, stamp, known)
                except (UnreadableDocument, OSError) as error:
                    unread[name] = getattr(error, "strerror", None) or str(error)
                    logger.warning("The knowledge base leaves out %s: %s", name, unread[name])
                    continue
                if entry["passages"] is not known.get("passages"):
                    read.append(name)
                if entry["gaps"]:
                    unread[name] = entry["gaps"]
                    logger.warning("In the knowledge base, %s has %s", name, entry["gaps"])
                documents[name] = IndexedDocument(path, entry["extent"])
                passages += [Passage(Source(path=name, **p[0]), *p[1:]) for p in entry["passages"]]
            if gone := stored.keys() - documents.keys():
                self._items.remove(*(stored[name] for name in gone))
            self._indexed = Catalogue(Index(passages, self._meanings), documents, unread)
            self._stamps = stamps
            return read

    def _entry(
        self, name: str, path: Path, stamp: list[int], known: dict[str, Any]
    ) -> dict[str, Any]:
        made_by = {"encoder": self._meanings.name, "reader": _READER}
        usable = all(known.get(key) == value for key, value in made_by.items())
        if usable and known["stamp"] == stamp:
            return known
        if stamp[1] > limits.MAX_BYTES:
            raise UnreadableDocument(f"it is over {limits.MAX_BYTES:,} bytes; split it")
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        read = known if usable and known["digest"] == digest else self._read(name, path, digest)
        agent = self._place[1] if self._place != PLACE else None
        entry = {**read, **made_by, "stamp": stamp, "digest": digest, "agent": agent}
        self._items.put(self._place, name, entry)
        return entry

    def _read(self, name: str, path: Path, digest: str) -> dict[str, Any]:
        if suffix := format_of(name):
            document = read_document(path, suffix, digest)
        else:
            document = Document(None, [Part(storable(decoded(path.read_bytes())))]).within_limits()
        found = passages_of(name, document)
        vectors = self._meanings.vectors([text for _, text in found])
        passages = [
            [source.model_dump(exclude={"path"}, exclude_none=True), text, vector]
            for (source, text), vector in zip(found, vectors, strict=True)
        ]
        return {"passages": passages, "extent": document.extent, "gaps": document.gaps}


def _scan(root: Path) -> tuple[dict[str, tuple[Path, list[int]]], dict[str, str]]:
    """The documents with their times and sizes, and why each other visible file is left out."""
    stamps, others = {}, dict[str, str]()

    def name_of(path: Path) -> str:
        return unicodedata.normalize("NFC", storable(path.relative_to(root).as_posix()))

    def leave_out(error: OSError) -> None:
        others[name_of(Path(error.filename))] = error.strerror or "it cannot be opened"

    for folder, folders, files in os.walk(root, onerror=leave_out):  # it follows no link
        folders[:] = filter(_is_visible, folders)
        for path in (Path(folder, each) for each in [*folders, *filter(_is_visible, files)]):
            try:
                name, about = name_of(path), path.lstat()
            except OSError as error:
                leave_out(error)
                continue
            if stat.S_ISLNK(about.st_mode):
                others[name] = "links are not followed"
            elif stat.S_ISREG(about.st_mode) and _is_a_document(name):
                stamps[name] = path, [about.st_mtime_ns, about.st_size]
            elif not stat.S_ISDIR(about.st_mode):
                others[name] = "its format is not read"
        if len(stamps) + len(others) > MAX_FILES:
            raise ConfigError(f"{root} has over {MAX_FILES:,} files. Name a smaller folder.")
    return dict(sorted(stamps.items())), others


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__pycache__", "~$"))  # the last are Office's lock files


def _is_a_document(name: str) -> bool:
    has_a_format = bool(format_of(name)) or name.lower().endswith(_TEXT_SUFFIXES)
    return has_a_format and not has_control_characters(name)
