"""Keep on disk what the model has made of an agent's instructions and tools.

They start each of its prompts. Reading them takes a small machine half a minute, and loading the
result takes no time. Whatever goes wrong here, they are simply read again.
"""

import contextlib
import hashlib
import json
import os
import threading
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx2

from retinue.core.cache import cache_folder

_MOST_BYTES = 2_000_000_000


def folder() -> Path | None:
    """Return the folder of saved prefixes, or None if the cache cannot be written."""
    path = cache_folder() / "prompts"
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return path


def clear() -> None:
    """Instructions may hold a user's words, as those of a created agent do. Blocks."""
    for path in cache_folder().glob("prompts/*"):
        path.unlink(missing_ok=True)


class Prefixes:
    def __init__(self, ask: Callable[[str, Any], Any], states: Path, model: Path) -> None:
        self._ask, self._states = ask, states
        stat = model.stat()
        self._model = f"{model} {stat.st_size} {stat.st_mtime_ns} {version('xllamacpp')}"
        self._met: set[bytes] = set()
        self._lock = threading.Lock()

    def prepare(self, body: dict[str, Any]) -> None:
        """Load or save a request's start, once a process; llama.cpp then remembers it. Blocks."""
        system = [message for message in body["messages"][:1] if message["role"] == "system"]
        key = hashlib.sha256(json.dumps([system, body.get("tools")]).encode()).digest()
        if not system or key in self._met:
            return
        with self._lock, contextlib.suppress(OSError, httpx2.HTTPError):
            if key not in self._met:
                messages = [*system, {"role": "user", "content": key.hex()}]
                prompt = self._ask("/apply-template", body | {"messages": messages})["prompt"]
                self._load_or_save(prompt.partition(key.hex())[0])
        self._met.add(key)

    def _load_or_save(self, prefix: str) -> None:
        digest = hashlib.sha256(f"{self._model} {prefix}".encode(errors="replace"))
        path = self._states / f"{digest.hexdigest()[:32]}.state"
        with contextlib.suppress(OSError, httpx2.HTTPStatusError):
            os.utime(path)
            self._read(".")  # it sets the last prompt aside only when an unlike one comes
            self._ask("/slots/0?action=restore", {"filename": path.name})
            return
        tokens, partial = self._read(prefix), path.with_suffix(f".{os.getpid()}")
        try:
            # Another call may have come in between, and its prompt is not to be kept.
            if self._ask("/slots/0?action=save", {"filename": partial.name})["n_saved"] == tokens:
                partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        self._evict()

    def _read(self, text: str) -> int:
        return int(self._ask("/completion", {"prompt": text, "n_predict": 0})["tokens_evaluated"])

    def _evict(self) -> None:
        size = 0
        for path in sorted(self._states.iterdir(), key=lambda path: -path.stat().st_mtime):
            size += path.stat().st_size
            if size > _MOST_BYTES:
                path.unlink()
