"""Finding agents by the words that they share with a request. It needs no encoder."""

import math
from collections import defaultdict
from collections.abc import Sequence

from retinue.core.agent import Agent
from retinue.routing.words import profile, terms

_EXAMPLE_WEIGHT = 0.5  # of a word in an example, against one in the description
_FILLER = """a about an and any are as at be by can could do does for from has have help how i in
is it me my need of on or our please s that the this to us want was we what when which who why
will with would you your"""


class Directory:
    def __init__(self, agents: Sequence[Agent], examples: Sequence[tuple[str, str | None]]) -> None:
        self._size = len(agents)
        self._holders: dict[str, dict[str, float]] = defaultdict(dict)
        for text, name in examples:
            if name is not None:
                self._add(name, text, _EXAMPLE_WEIGHT)
        for agent in agents:
            self._add(agent.name, profile(agent), 1.0)

    def relevance(self, text: str) -> dict[str, float]:
        """Score each agent that shares a word with the text, up to 1. Rare words count more."""
        scores: dict[str, float] = defaultdict(float)
        for key in _keys(text):
            holders = self._holders.get(key, {})
            for name, weight in holders.items():
                scores[name] += weight * math.log(1 + self._size / len(holders))
        most = max([*scores.values(), 2 * math.log(1 + self._size)])
        return {name: score / most for name, score in scores.items()}

    def _add(self, name: str, text: str, weight: float) -> None:
        for key in _keys(text):
            self._holders[key][name] = weight


def _keys(text: str) -> list[str]:
    """List each word and its stem, so that "refunds" finds "refunded" and prefers "refunds"."""
    filler = set(_FILLER.split())
    words = [word for word in dict.fromkeys(terms(text)) if word not in filler]
    stems = [
        f"{word.removesuffix('s').removesuffix('ing').removesuffix('e')[:5]}-" for word in words
    ]
    return list(dict.fromkeys(words + stems))
