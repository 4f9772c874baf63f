"""A folder of documents, indexed so that only what changed is read again."""

import hashlib
import logging
import threading
from pathlib import Path
from typing import Any

from retinue.core.text import storable
from retinue.memory.documents import SUFFIXES, read_passages
from retinue.memory.items import MemoryItems
from retinue.memory.search import Index, Meanings, Passage

logger = logging.getLogger("retinue")

MAX_DOCUMENT_BYTES = 100_000_000
PLACE = ("knowledge",)


class Knowledge:
    def __init__(self, folder: Path, items: MemoryItems, meanings: Meanings) -> None:
        self._folder, self._items, self._meanings = folder, items, meanings
        self._lock = threading.Lock()
        self._stamps: dict[str, list[int]] | None = None
        self._index = Index([], meanings)
        self._unreadable: list[str] = []
        self._left_out: list[str] = []

    def search(self, query: str, most: int) -> tuple[list[Passage], list[str]]:
        """The best passages, and the folder's files that were not searched."""
        self.refresh()
        return self._index.search(query, most), self._left_out

    def forget(self) -> None:
        self._stamps = None

    def refresh(self) -> list[str]:
        """Bring the index up to date. Returns the documents that had to be read."""
        with self._lock:
            stamps, others = self._scan()
            if stamps == self._stamps:
                self._left_out = sorted([*others, *self._unreadable])
                return []
            stored = {item.key: item for item in self._items.items(*PLACE)}
            for gone in stored.keys() - stamps.keys():
                self._items.remove(stored[gone])
            read, passages, self._unreadable = [], [], []
            for name, stamp in stamps.items():
                known = stored[name].value if name in stored else {}
                entry = self._entry(name, stamp, known)
                if not entry:
                    self._unreadable.append(name)
                elif entry.get("passages") is not known.get("passages"):
                    read.append(name)
                passages += [Passage(f"{name}, {p[0]}", *p[1:]) for p in entry.get("passages", ())]
            self._stamps, self._index = stamps, Index(passages, self._meanings)
            self._left_out = sorted([*others, *self._unreadable])
            return read

    def _scan(self) -> tuple[dict[str, list[int]], list[str]]:
        """The documents with their times and sizes, and the other files that are not hidden."""
        stamps, others, root = {}, [], self._folder.resolve()
        for path in sorted(root.rglob("*")):
            name = path.relative_to(root)
            if any(part.startswith((".", "__pycache__")) for part in name.parts):
                continue
            if path.suffix.lower() in SUFFIXES and path.is_file() and not path.is_symlink():
                about = path.stat()
                stamps[name.as_posix()] = [about.st_mtime_ns, about.st_size]
            elif path.is_symlink() or not path.is_dir():
                others.append(name.as_posix())
        return stamps, others

    def _entry(self, name: str, stamp: list[int], known: dict[str, Any]) -> dict[str, Any]:
        path, encoder = self._folder / name, self._meanings.name
        usable = bool(known) and known["encoder"] == encoder
        if usable and known["stamp"] == stamp:
            return known
        try:
            if stamp[1] > MAX_DOCUMENT_BYTES:
                raise ValueError(f"it is over {MAX_DOCUMENT_BYTES:,} bytes")
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            passages = (
                known["passages"] if usable and known["digest"] == digest else self._read(path)
            )
        except Exception as error:  # one bad document must not cost the others
            logger.warning("The knowledge base leaves out %s: %s", name, error)
            return {}
        entry = {"stamp": stamp, "digest": digest, "encoder": encoder, "passages": passages}
        self._items.put(PLACE, name, entry)
        return entry

    def _read(self, path: Path) -> list[list[str | None]]:
        found = [(place, storable(text)) for place, text in read_passages(path)]
        if not found and path.suffix.lower() == ".pdf":
            raise ValueError("it has no text, and may be a scan")
        vectors = self._meanings.vectors([text for _, text in found])
        return [[place, text, vector] for (place, text), vector in zip(found, vectors, strict=True)]
