"""How well an agent's nearest examples bear a request out, beside how they bear each other out.

A request for an agent that the team lacks often has no rival, so it leads as clearly as any. But
it shares only the broad subject of the agent that it leads for, and is unlike any few examples.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from retinue.routing.encoder import Matrix

Rows = NDArray[np.intp]

NEIGHBOURS = 10
RIDGE = 0.3
# These four were fitted on public requests, with whole agents left out of the team.
SPECIFIC_WEIGHT = 1.4
USUAL_SPECIFIC_WEIGHT = 0.7
ALLOWANCE = 0.11
MOST_GAINED = 0.1  # a request between two agents is no clearer for being familiar
ALLOWANCE_ACROSS_LANGUAGES = 0.18  # examples explain a translation less well
LEAST_USUAL = 0.1  # examples with nothing in common must not make any request look familiar
MOST_USUAL = 0.7  # examples from one template explain each other better than any request could

_SAMPLE = 100


class ExampleSupport:
    """Measures a request against one agent's texts, which are these `rows` of the whole fit."""

    def __init__(
        self, rows: Rows, likeness: Callable[[Rows, Rows], Matrix], *, multilingual: bool
    ) -> None:
        self._rows, self._likeness = rows, likeness
        self._allowance = ALLOWANCE_ACROSS_LANGUAGES if multilingual else ALLOWANCE
        if len(rows) == 1:
            return
        # Each text of a sample is left out in turn, and asked as if it were a request.
        sample = np.random.default_rng(0).permutation(len(rows))[:_SAMPLE]
        alike = likeness(rows[sample], rows)
        self._centre_length = np.sqrt(max(alike.mean(), 1e-6))
        is_other = np.arange(len(rows)) != sample[:, None]
        others = np.nonzero(is_other)[1].reshape(len(sample), -1)
        explained, specific = self._measure(alike[is_other].reshape(others.shape), rows[others])
        usual = min(explained.mean(), MOST_USUAL) + USUAL_SPECIFIC_WEIGHT * specific.mean()
        self._usual = max(usual, LEAST_USUAL)

    def gain(self, likeness: Matrix) -> float:
        """What a request adds to its lead, or loses, given its likeness to every text."""
        if len(self._rows) == 1:  # a description alone does not show what is usual
            return 0
        [explained], [specific] = self._measure(likeness[None, self._rows], self._rows[None])
        gain = explained + SPECIFIC_WEIGHT * specific - self._usual + self._allowance
        return min(float(gain), MOST_GAINED)

    def _measure(self, alike: Matrix, rows: Rows) -> tuple[Matrix, Matrix]:
        """Two figures for each request, from its likeness to these rows.

        They are the share of it that a blend of its neighbours explains, and how much nearer it
        is to them than to the agent's centre.
        """
        nearest = np.argsort(-alike)[:, :NEIGHBOURS]
        near = np.take_along_axis(alike, nearest, axis=1)
        used, places = np.unique(np.take_along_axis(rows, nearest, axis=1), return_inverse=True)
        places = places.reshape(near.shape)
        among = self._likeness(used, used)[places[:, :, None], places[:, None, :]]
        blend = np.linalg.solve(among + RIDGE * np.eye(near.shape[1]), near[:, :, None])[:, :, 0]
        specific = near.mean(axis=1) - alike.mean(axis=1) / self._centre_length
        return (blend * near).sum(axis=1), specific
