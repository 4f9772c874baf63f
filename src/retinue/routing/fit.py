"""Kernel ridge regression from texts to a score for each agent.

An example's target is 1 for its agent and 0 for the rest. Background sentences belong to nobody,
so a request that resembles no example scores near 0 for every agent.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import dsyrk

from retinue.routing.encoder import Matrix, unit
from retinue.routing.spelling import Spelling
from retinue.routing.support import ExampleSupport, Rows

SHARPNESS = 1.7  # the kernel is exp(SHARPNESS * (likeness - 1))
SPELLING_SHARE = 0.17  # of likeness; the rest is the cosine of the vectors
SPELLING_SHARE_ACROSS_LANGUAGES = 0.08  # a translation has little spelling in common
RIDGE = 0.03
TOO_CLOSE = 0.6  # a background sentence with this cosine to an example may be in scope
NEAREST_WEIGHT = 0.6
NOBODY_WEIGHT = 0.6
NOBODY = -1
MOST_WEIGHTED = 4_000  # past so many texts, time grows with their number and no longer its cube

_JITTER = 1e-4  # texts that are the same would make the equations singular
_BLOCK = 500  # rows handled at once, so that only one square matrix is ever in memory


@cache
def background() -> tuple[str, ...]:
    lines = files(__package__).joinpath("background.txt").read_text("utf-8").splitlines()
    return tuple(line for line in lines if line and not line.startswith("#"))


@dataclass(frozen=True)
class TrainingSet:
    """What is fitted: the background sentences, then the team's own texts."""

    agents: Sequence[str]
    texts: Sequence[str]
    labels: Sequence[int]
    """The label of each text: an index into `agents`, or NOBODY."""
    multilingual: bool

    @property
    def spelling_share(self) -> float:
        return SPELLING_SHARE_ACROSS_LANGUAGES if self.multilingual else SPELLING_SHARE

    @classmethod
    def of(
        cls, agents: Sequence[str], rows: Sequence[tuple[str, str | None]], *, multilingual: bool
    ) -> "TrainingSet":
        index = {name: i for i, name in enumerate(agents)}
        rows = [*((text, None) for text in background()), *rows]
        labels = [NOBODY if agent is None else index[agent] for _, agent in rows]
        return cls(agents, [text for text, _ in rows], labels, multilingual)


class Fit:
    """A fitted training set. Given the `weights` of an earlier fit, it skips the solving."""

    def __init__(
        self, training: TrainingSet, vectors: Matrix, weights: Matrix | None = None
    ) -> None:
        self.training = training
        self._labels = np.array(training.labels)
        # Some encoders put all texts close together. Measured from the background's centre,
        # unrelated texts have a cosine near 0 with any encoder, and one margin suits them all.
        self._centre = vectors[: len(background())].mean(axis=0)
        self._points = self.place(vectors)
        self._spelling = Spelling(training.texts)
        self._kept = self._rows_to_keep()
        self.weights = self._solve() if weights is None else weights
        self.richness = 1 - len(background()) / len(self._labels)
        """The team's share of the training set: near 0 with few examples, near 1 with thousands."""
        columns = self._labels % len(self.weights)
        self._by_label = np.argsort(columns)
        self._label_starts = np.searchsorted(columns[self._by_label], range(len(self.weights)))
        *taught, _ = np.split(self._by_label, self._label_starts[1:])
        self.supports = [
            ExampleSupport(rows, self._likeness_of, multilingual=training.multilingual)
            for rows in taught
        ]

    def place(self, vectors: Matrix) -> Matrix:
        """An encoder's vectors, as points whose dot products are comparable cosines."""
        return unit(vectors - self._centre)

    def points_of(self, texts: Sequence[str]) -> Matrix:
        """The points of texts that are in the training set."""
        rows = {text: row for row, text in enumerate(self.training.texts)}
        return self._points[[rows[text] for text in texts]]

    def likeness(self, texts: Sequence[str], points: Matrix) -> Matrix:
        """A row for each text, and a column for each text of the training set."""
        # einsum stays on this thread; BLAS would wake others, which then spin for milliseconds.
        cosines = np.einsum("qd,nd->qn", points, self._points)
        return self._blend(cosines, self._spelling.cosines(texts))

    def scores(self, likeness: Matrix) -> Matrix:
        """A row for each text. A column for each agent, and a last one for nobody."""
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
        points, names = self._points[rows], [self.training.agents[i] for i in self._labels[rows]]
        pairs: Counter[tuple[str, str]] = Counter()
        for start in range(0, len(rows), _BLOCK):
            cosines = points[start : start + _BLOCK] @ points.T
            np.fill_diagonal(cosines[:, start:], -1)
            for row, nearest in enumerate(cosines.argmax(axis=1), start):
                if cosines[row - start, nearest] > TOO_CLOSE:
                    pairs[names[row], names[nearest]] += 1
        return pairs

    def _blend(self, of_meaning: Matrix, of_spelling: Matrix) -> Matrix:
        share = self.training.spelling_share
        return (1 - share) * of_meaning + share * of_spelling

    def _rows_to_keep(self) -> NDArray[np.bool_]:
        generic, in_scope = len(background()), self._points[self._labels != NOBODY]
        kept = np.ones(len(self._labels), dtype=bool)
        kept[:generic] = (self._points[:generic] @ in_scope.T).max(axis=1) < TOO_CLOSE
        return kept

    def _solve(self) -> Matrix:
        rows = np.flatnonzero(self._kept)
        weights = np.zeros((len(self.training.agents) + 1, len(self._labels)), dtype=np.float32)
        if len(rows) <= MOST_WEIGHTED:
            system = self._kernel_of(rows, rows)
            np.fill_diagonal(system, 1 + RIDGE)
            weighted, targets = rows, self._targets(rows)
        else:
            weighted = self._spread_over_labels(rows)
            system, targets = self._normal_equations(rows, weighted)
        # The transpose is the same matrix, in the order that LAPACK can factor in place.
        factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
        weights[:, weighted] = cho_solve(factor, targets, check_finite=False).T
        return weights

    def _spread_over_labels(self, rows: Rows) -> Rows:
        """A sample in which the labels take turns, so that a small agent keeps all its texts."""
        shuffled, turns = np.random.default_rng(0).permutation(rows), np.zeros(len(rows))
        for label in np.unique(labels := self._labels[shuffled]):
            turns[labels == label] = np.arange(np.count_nonzero(labels == label))
        return np.sort(shuffled[np.argsort(turns, kind="stable")[:MOST_WEIGHTED]])

    def _normal_equations(self, rows: Rows, weighted: Rows) -> tuple[Any, Any]:
        """Nyström's method: every row is fitted, by the weights of a sample. It needs 64 bits."""
        system = (RIDGE * self._kernel_of(weighted, weighted)).astype(np.float64).T
        system[np.diag_indices_from(system)] += _JITTER
        targets = np.zeros((len(weighted), len(self.training.agents) + 1))
        for block in _blocks(rows):
            kernel = self._kernel_of(block, weighted).astype(np.float64)
            system = dsyrk(1, kernel.T, 1, system, lower=True, overwrite_c=True)
            targets += kernel.T @ self._targets(block)
        return system, targets

    def _kernel_of(self, rows: Rows, columns: Rows) -> Matrix:
        return _kernel(self._likeness_of(rows, columns))

    def _likeness_of(self, rows: Rows, columns: Rows) -> Matrix:
        likeness = np.empty((len(rows), len(columns)), dtype=np.float32)
        points, spelling = self._points[columns].T, self._spelling.against(columns)
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            cosines = self._points[block] @ points
            likeness[start : start + _BLOCK] = self._blend(cosines, spelling(block))
        return likeness

    def _targets(self, rows: Rows) -> Matrix:
        is_its_own = self._labels[rows, None] == [*range(len(self.training.agents)), NOBODY]
        return np.asarray(is_its_own, dtype=np.float32)


def _blocks(rows: Rows) -> list[Rows]:
    return np.split(rows, range(_BLOCK, len(rows), _BLOCK))


def _kernel(likeness: Matrix) -> Matrix:
    kernel = np.subtract(likeness, 1, dtype=np.float32)
    kernel *= SHARPNESS  # in place, since the matrix may be large
    return np.exp(kernel, out=kernel)
