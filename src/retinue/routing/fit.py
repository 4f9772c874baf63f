"""Kernel ridge regression from texts to a score for each agent.

An example's target is 1 for its agent and 0 for the rest. Background sentences belong to nobody,
so a request that resembles no example scores near 0 for every agent.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from retinue.routing.encoder import Matrix, unit
from retinue.routing.spelling import Spelling

SHARPNESS = 1.7  # the kernel is exp(SHARPNESS * (likeness - 1))
SPELLING_SHARE = 0.17  # of likeness; the rest is the cosine of the vectors
SPELLING_SHARE_ACROSS_LANGUAGES = 0.08  # a translation has little spelling in common
RIDGE = 0.03
TOO_CLOSE = 0.6  # a background sentence with this cosine to an example may be in scope
NEAREST_WEIGHT = 0.6
NOBODY_WEIGHT = 0.6
NOBODY = -1

_BLOCK = 500  # rows handled at once, so that only one square matrix is ever in memory


@cache
def background() -> tuple[str, ...]:
    lines = files(__package__).joinpath("background.txt").read_text("utf-8").splitlines()
    return tuple(line for line in lines if line and not line.startswith("#"))


@dataclass(frozen=True)
class Lesson:
    """What is fitted: the background sentences, then the team's own texts."""

    agents: Sequence[str]
    texts: Sequence[str]
    labels: Sequence[int]
    """For each text, an index into `agents`, or NOBODY."""
    spelling_share: float

    @classmethod
    def of(
        cls, agents: Sequence[str], rows: Sequence[tuple[str, str | None]], *, multilingual: bool
    ) -> "Lesson":
        share = SPELLING_SHARE_ACROSS_LANGUAGES if multilingual else SPELLING_SHARE
        index = {name: i for i, name in enumerate(agents)}
        rows = [*((text, None) for text in background()), *rows]
        labels = [NOBODY if agent is None else index[agent] for _, agent in rows]
        return cls(agents, [text for text, _ in rows], labels, share)


class Fit:
    """A fitted lesson. Given the `weights` of an earlier fit, it skips the solving."""

    def __init__(self, lesson: Lesson, vectors: Matrix, weights: Matrix | None = None) -> None:
        self.lesson = lesson
        self._labels = np.array(lesson.labels)
        # Some encoders put all texts close together. Measured from the background's centre,
        # unrelated texts have a cosine near 0 with any encoder, and one margin suits them all.
        self._centre = vectors[: len(background())].mean(axis=0)
        self._points = self.place(vectors)
        self._spelling = Spelling(lesson.texts)
        self.weights = self._solve() if weights is None else weights
        self.richness = 1 - len(background()) / len(self._labels)
        """The team's share of the lesson: near 0 with few examples, near 1 with thousands."""
        self._kept = self.weights.any(axis=0)
        columns = self._labels % len(self.weights)
        self._by_label = np.argsort(columns)
        self._label_starts = np.searchsorted(columns[self._by_label], range(len(self.weights)))

    def place(self, vectors: Matrix) -> Matrix:
        """An encoder's vectors, as points whose dot products are comparable cosines."""
        return unit(vectors - self._centre)

    def points_of(self, texts: Sequence[str]) -> Matrix:
        """The points of texts that are in the lesson."""
        rows = {text: row for row, text in enumerate(self.lesson.texts)}
        return self._points[[rows[text] for text in texts]]

    def scores(self, texts: Sequence[str], points: Matrix) -> Matrix:
        """A row for each text. A column for each agent, and a last one for nobody."""
        # einsum stays on this thread; BLAS would wake others, which then spin for milliseconds.
        likeness = self._likeness(texts, np.einsum("qd,nd->qn", points, self._points))
        scores: Matrix = np.einsum("qn,an->qa", _kernel(likeness), self.weights)
        # The regression follows the crowd. One very near example should count as well.
        grouped = (likeness * self._kept)[:, self._by_label]
        nearest = np.maximum.reduceat(grouped, self._label_starts, axis=1)
        scores[:, :NOBODY] += NEAREST_WEIGHT * (nearest[:, :NOBODY] - np.sort(nearest)[:, [-2]])
        # Few examples leave gaps in their own subjects, which the background must not claim.
        scores[:, NOBODY] = NOBODY_WEIGHT * self.richness * np.maximum(scores[:, NOBODY], 0)
        return scores

    def neighbours(self) -> Counter[tuple[str, str]]:
        """How many texts of one agent have a text of another as their nearest."""
        rows = np.flatnonzero(self._labels != NOBODY)
        points, names = self._points[rows], [self.lesson.agents[i] for i in self._labels[rows]]
        pairs: Counter[tuple[str, str]] = Counter()
        for start in range(0, len(rows), _BLOCK):
            cosines = points[start : start + _BLOCK] @ points.T
            np.fill_diagonal(cosines[:, start:], -1)
            for row, nearest in enumerate(cosines.argmax(axis=1), start):
                if cosines[row - start, nearest] > TOO_CLOSE:
                    pairs[names[row], names[nearest]] += 1
        return pairs

    def _likeness(self, texts: Sequence[str], cosines: Matrix) -> Matrix:
        share = self.lesson.spelling_share
        return (1 - share) * cosines + share * self._spelling.cosines(texts)

    def _solve(self) -> Matrix:
        generic = len(background())
        in_scope = self._points[self._labels != NOBODY]
        kept = np.ones(len(self._labels), dtype=bool)
        kept[:generic] = (self._points[:generic] @ in_scope.T).max(axis=1) < TOO_CLOSE
        rows = np.flatnonzero(kept)

        kernel = np.empty((len(rows), len(rows)), dtype=np.float32)
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            texts = [self.lesson.texts[row] for row in block]
            cosines = self._points[block] @ self._points.T
            kernel[start : start + _BLOCK] = _kernel(self._likeness(texts, cosines)[:, rows])
        np.fill_diagonal(kernel, 1 + RIDGE)

        targets = self._labels[rows, None] == [*range(len(self.lesson.agents)), NOBODY]
        # The transpose is the same matrix, in the order that LAPACK can factor in place.
        factor = cho_factor(kernel.T, overwrite_a=True, check_finite=False)
        weights = np.zeros((targets.shape[1], len(kept)), dtype=np.float32)
        weights[:, rows] = cho_solve(factor, targets.astype(np.float32), check_finite=False).T
        return weights


def _kernel(likeness: Matrix) -> Matrix:
    return np.asarray(np.exp(SHARPNESS * (likeness - 1)), dtype=np.float32)
