"""Likeness of spelling, which catches the names and jargon that an encoder blurs."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from retinue.routing.encoder import Matrix
from retinue.routing.words import terms


class Spelling:
    """TF-IDF cosines with a fixed list of texts, over runs of 3 to 5 letters."""

    def __init__(self, texts: Sequence[str]) -> None:
        counts = Counter(gram for text in texts for gram in _grams(text))
        self._unseen = math.log(len(texts) + 1) + 1
        self._columns = {gram: column for column, gram in enumerate(counts)}
        self._rarity = {gram: self._unseen - math.log(n + 1) for gram, n in counts.items()}
        self._own = self._vectors(texts)
        self._index = self._own.T.tocsr()

    def cosines(self, texts: Sequence[str]) -> Matrix:
        return np.asarray((self._vectors(texts) @ self._index).toarray())

    def against(self, columns: Any) -> Callable[[Any], Matrix]:
        """A function that gives the cosines of some of its own texts with these, all by place."""
        index = self._own[columns].T.tocsr()
        return lambda rows: np.asarray((self._own[rows] @ index).toarray())

    def _vectors(self, texts: Sequence[str]) -> csr_array:
        values: list[float] = []
        columns: list[int] = []
        ends = [0]
        for text in texts:
            weights = {gram: self._rarity.get(gram, self._unseen) for gram in _grams(text)}
            length = math.hypot(*weights.values())
            known = [gram for gram in weights if gram in self._columns]
            values += [weights[gram] / length for gram in known]
            columns += [self._columns[gram] for gram in known]
            ends.append(len(columns))
        # With wider indices than the index has, every product would first copy the index.
        parts = np.array(values, np.float32), np.array(columns, np.int32), np.array(ends, np.int32)
        return csr_array(parts, shape=(len(texts), len(self._columns)))


def _grams(text: str) -> list[str]:
    words = [f" {term} " for term in terms(text[:1_000])]
    runs = (word[i : i + n] for word in words for n in (3, 4, 5) for i in range(len(word) - n + 1))
    return list(dict.fromkeys(runs))
