"""The text of a PDF, a Word, PowerPoint or Excel file, or an HTML page. These functions block."""

import hashlib
import logging
import threading
from collections import OrderedDict
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from retinue.core.errors import missing_extra, without_install_command
from retinue.core.media import PDF, media_type_of
from retinue.core.source import Unit
from retinue.core.text import storable
from retinue.toolkit.documents import document as limits
from retinue.toolkit.documents.converting import convert
from retinue.toolkit.documents.document import Document, NoText, Part, UnreadableDocument
from retinue.toolkit.documents.text import decoded

logger = logging.getLogger("retinue")

HTML = ".html"

_UNITS: dict[str, Unit | None] = {
    ".pdf": "page",
    ".docx": "page",
    ".pptx": "slide",
    ".xlsx": "sheet",
    HTML: None,
}
_OTHER_SPELLINGS = {".htm": HTML, ".xhtml": HTML, ".xlsm": ".xlsx"}
_OLD_OFFICE_FILE = b"\xd0\xcf\x11\xe0"  # an encrypted one of today has this container too
_MOST_KEPT = 100_000_000  # characters
_LEAST_COUNTED = 1_000


def format_of(name: str, start: bytes = b"") -> str | None:
    """The usual suffix of the kind of document that a file is, or None if it is no document."""
    if media_type_of(start[:16]) == PDF:
        return ".pdf"
    suffix = name[name.rfind(".") :].lower()
    return suffix if suffix in _UNITS else _OTHER_SPELLINGS.get(suffix)


def read_document(content: Path, suffix: str, digest: str | None = None) -> Document:
    """Raises `UnreadableDocument`. With the `digest`, a text that is kept needs no reading."""
    outcome = _kept.get((digest or "", suffix)) or _read(content, suffix)
    if isinstance(outcome, UnreadableDocument):
        raise type(outcome)(*outcome.args)
    return outcome


def report_unread(unread: dict[str, str]) -> dict[str, str]:
    """Log and return the documents that an agent could not read. Other binary files are no news."""
    old = (".doc", ".ppt", ".xls")
    documents = {n: why for n, why in unread.items() if format_of(n) or n.lower().endswith(old)}
    for name, why in documents.items():
        logger.warning("%s cannot be read in full: %s.", name, why)
    return documents


def pdf_as_text(name: str, content: Path, digest: str) -> str:
    """All its pages, for a model that takes no PDF; or else why they cannot be read."""
    try:
        document = read_document(content, ".pdf", digest)
    except UnreadableDocument as error:
        report_unread({name: str(error)})
        return f"(Its text cannot be read: {error}. Say so if the answer depends on it.)"
    pages = [f"{document.source(name, part)}\n{part.text}" for part in document.parts]
    return "\n\n".join([*pages, f"(It has {document.gaps}.)"] if document.gaps else pages)


def _read(content: Path, suffix: str) -> Document | UnreadableDocument:
    if content.stat().st_size > limits.MAX_BYTES:
        return UnreadableDocument(f"it is over {limits.MAX_BYTES:,} bytes; split it")
    if not find_spec("xberg"):
        return NoText(without_install_command(missing_extra("reading a document", "documents")))
    data = content.read_bytes()
    key = hashlib.sha256(data).hexdigest(), suffix
    with _lock(key):
        if not (outcome := _kept.get(key)):
            try:
                outcome = _converted(data, suffix)
            except UnreadableDocument as error:
                outcome = type(error)(*error.args)  # without the traceback, which holds the bytes
            _kept.put(key, outcome)
        return outcome


def _converted(content: bytes, suffix: str) -> Document:
    if content.startswith(_OLD_OFFICE_FILE):
        raise UnreadableDocument(
            f"it is encrypted, or in an old Office format; save it as {suffix} with no password"
        )
    found = convert(decoded(content).encode() if suffix == HTML else content, suffix)
    parts = [Part(storable(text).strip(), number, title) for text, number, title, _ in found]
    # Word marks where its pages end, but a file that a program wrote may have no such marks.
    if not parts[0].number or (suffix == ".docx" and len(parts) == 1):
        document = Document(None, [Part(parts[0].text)])
    else:
        scanned = [n for text, n, _, is_a_scan in found if is_a_scan and not text.strip()]
        document = Document(_UNITS[suffix], parts, scanned)
    if not document.characters:
        raise NoText("it has no text, and may be a scan" if suffix == ".pdf" else "it has no text")
    return document.within_limits()


@lru_cache(maxsize=64)
def _lock(key: tuple[str, str]) -> threading.Lock:
    """Tasks that start together would otherwise each convert the same file."""
    return threading.Lock()


class _KeptTexts:
    """The latest outcomes by digest and format, in this process's memory only."""

    def __init__(self) -> None:
        self._outcomes: OrderedDict[tuple[str, str], Document | UnreadableDocument] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, key: tuple[str, str]) -> Document | UnreadableDocument | None:
        with self._lock:
            if key in self._outcomes:
                self._outcomes.move_to_end(key)
            return self._outcomes.get(key)

    def put(self, key: tuple[str, str], outcome: Document | UnreadableDocument) -> None:
        with self._lock:
            if self._outcomes.setdefault(key, outcome) is outcome:
                self._size += _size_of(outcome)
            while self._size > _MOST_KEPT:
                self._size -= _size_of(self._outcomes.popitem(last=False)[1])


def _size_of(outcome: Document | UnreadableDocument) -> int:
    return _LEAST_COUNTED + (outcome.characters if isinstance(outcome, Document) else 0)


_kept = _KeptTexts()
