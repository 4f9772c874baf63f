"""Finding texts by meaning and by keyword at once."""

import base64
import logging
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import Any

from retinue.core.errors import missing_extra
from retinue.core.source import Source
from retinue.routing.words import terms

logger = logging.getLogger("retinue")

MOST_FOUND = 300
_UNRELATED_BELOW = 0.2  # cosine
_RANK_DAMPING = 10
_MOST_QUERY_TERMS = 64


@dataclass(frozen=True)
class Passage:
    source: Source | str
    """A place in a file, or words for where else it comes from."""
    text: str
    vector: str | None = None
    """16-bit floats in base 64, as a JSON store can hold them."""


class Meanings:
    """The team's encoder, if it can be had. Without it, search is by keyword alone."""

    def __init__(self, embeddings: Any) -> None:
        self._embeddings = embeddings

    @cached_property
    def _encoder(self) -> Any:
        try:
            if not find_spec("numpy"):
                raise missing_extra("Search by meaning", "memory")
            from retinue.routing.encoder import load_encoder

            return load_encoder(self._embeddings)
        except Exception as error:
            logger.warning("Searching by keyword only, as the encoder cannot be loaded: %s", error)
            return None

    @property
    def name(self) -> str | None:
        """Vectors made under another name are of no use."""
        return self._encoder and str(self._encoder.name)

    def vectors(self, texts: Sequence[str]) -> list[str | None]:
        if not (self._encoder and texts):
            return [None] * len(texts)
        rows = self._encoder.embed_examples(texts).astype("<f2")
        return [base64.b64encode(row.tobytes()).decode() for row in rows]


class Index:
    def __init__(self, passages: Sequence[Passage], meanings: Meanings | None) -> None:
        self._passages, self._meanings = passages, meanings
        self._lock = threading.Lock()
        self._words = sqlite3.connect(":memory:", check_same_thread=False)
        self._words.execute(
            "CREATE VIRTUAL TABLE words USING fts5(terms, content='', tokenize='porter unicode61')"
        )
        rows = ((number, " ".join(terms(passage.text))) for number, passage in enumerate(passages))
        self._words.executemany("INSERT INTO words (rowid, terms) VALUES (?, ?)", rows)

    def search(
        self, query: str, most: int, among: Callable[[Passage], bool] = lambda _: True
    ) -> list[Passage]:
        """The two rankings are merged by their ranks, since their scores share no scale."""
        scores: defaultdict[int, float] = defaultdict(float)
        for ranking in (self._by_meaning(query), self._by_keyword(query)):
            wanted = (found for found in ranking if among(self._passages[found]))
            for rank, found in enumerate(islice(wanted, MOST_FOUND)):
                scores[found] += 1 / (_RANK_DAMPING + rank)
        return [self._passages[found] for found in sorted(scores, key=lambda f: -scores[f])[:most]]

    def _by_keyword(self, query: str) -> list[int]:
        wanted = " OR ".join(f'"{term}"' for term in terms(query)[:_MOST_QUERY_TERMS])
        find = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank"
        with self._lock:
            return [row[0] for row in self._words.execute(find, (wanted or '""',))]

    def _by_meaning(self, query: str) -> Iterable[int]:
        if not (self._passages and self._meanings) or not (
            vector := self._meanings.vectors([query])[0]
        ):
            return []
        closeness = self._matrix @ _decode([vector])[0]
        related = (closeness >= _UNRELATED_BELOW).sum()
        return map(int, (-closeness).argsort()[:related])

    @cached_property
    def _matrix(self) -> Any:
        assert self._meanings
        lacking = iter(self._meanings.vectors([p.text for p in self._passages if not p.vector]))
        return _decode([passage.vector or next(lacking) or "" for passage in self._passages])


def _decode(vectors: Sequence[str]) -> Any:
    import numpy as np

    return np.array([np.frombuffer(base64.b64decode(v), "<f2") for v in vectors], np.float32)
