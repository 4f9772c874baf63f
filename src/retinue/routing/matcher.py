"""The second tier: which agent's examples a request resembles, and reasons to doubt it."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from retinue.core.agent import Agent
from retinue.routing.cached_fit import cached_fit
from retinue.routing.encoder import MULTILINGUAL, Encoder, Matrix
from retinue.routing.fit import NOBODY, TrainingSet
from retinue.routing.phrasing import (
    ACKNOWLEDGEMENTS,
    clauses,
    count_words,
    is_follow_up,
    joins_clauses,
)
from retinue.routing.verdict import Verdict
from retinue.routing.words import profile, terms

MAX_CLAUSES = 8
RUNNERS_UP = 4
ACKNOWLEDGES = 0.35  # the cosine from which a text says no more than thanks, yes or no


class Matcher:
    """A team's examples, fitted. An example whose agent is None is out of scope."""

    def __init__(
        self, agents: Sequence[Agent], examples: Sequence[tuple[str, str | None]], encoder: Encoder
    ) -> None:
        self._encoder = encoder
        self._names = [agent.name for agent in agents]
        self._counts = Counter(agent for _, agent in examples)
        self._word_for_word = {(*terms(text),): agent for text, agent in examples}
        self._familiar = {word for words in self._word_for_word for word in words}
        # Its description lets an agent without examples hold its own ground.
        profiles = [profile(agent) for agent in agents]
        rows = [*zip(profiles, self._names, strict=True), *examples]
        training = TrainingSet.of(self._names, rows, multilingual=encoder.name == MULTILINGUAL)
        self._fit = cached_fit(training, encoder)
        self._profiles = self._fit.points_of(profiles)
        self._untaught = [i for i, name in enumerate(self._names) if not self._counts[name]]

    def judge(self, text: str, *, in_thread: bool, margin: float) -> Verdict:
        """The best agent and its lead. Below `margin`, doubts are not worth looking for."""
        [point], [likeness], [scores] = self._score([text])
        order = np.argsort(-scores[:NOBODY], kind="stable")[: RUNNERS_UP + 1].tolist()
        best, name = order[0], self._names[order[0]]
        lead = float(scores[best] - np.delete(scores, best).max())
        supported = lead + self._fit.supports[best].gain(likeness)

        doubt = self._encoder.cannot_read(text, self._familiar)
        if doubt is None and not count_words(text):
            doubt = "It has no words."
        is_example = doubt is None and self._word_for_word.get((*terms(text),)) == name
        leans = doubt is None and is_follow_up(text, in_thread=in_thread and not is_example)
        if leans or (doubt is None and in_thread and self._only_acknowledges(point)):
            doubt = "It reads as a follow-up, which only its thread explains."
        if doubt is None and supported >= margin and not is_example:
            doubt = self._untaught_rival(point, best, lead) or self._second_intent(
                text, best, float(scores[best]), lead
            )
        shown = {self._names[i]: round(float(scores[i]), 3) for i in order}
        return Verdict(name, supported, shown, doubt)

    def relevance(self, text: str) -> dict[str, float]:
        """Return each agent's best score on the request or on any of its clauses."""
        *_, scores = self._score([text, *clauses(text[:2_000])[:MAX_CLAUSES]])
        return dict(zip(self._names, scores.max(axis=0)[:NOBODY].tolist(), strict=True))

    def overlaps(self) -> list[str]:
        pairs = self._fit.neighbours()
        found = []
        for one, other in dict.fromkeys(tuple(sorted(pair)) for pair, _ in pairs.most_common()):
            mixed = pairs[one, other] + pairs[other, one]
            total = self._counts[one] + self._counts[other] + 2
            if one != other and mixed >= total / 5:
                found.append(
                    f"{one} and {other} overlap: {mixed} of their {total} examples and "
                    "descriptions are nearest to one of the other's. Set them apart, or merge them."
                )
        return found

    def _score(self, texts: Sequence[str]) -> tuple[Matrix, Matrix, Matrix]:
        points = self._fit.place(self._encoder.embed(texts))
        likeness = self._fit.likeness(texts, points)
        return points, likeness, self._fit.scores(likeness)

    @cached_property
    def _acknowledgements(self) -> Matrix:
        return self._fit.place(self._encoder.embed_examples(ACKNOWLEDGEMENTS))

    def _only_acknowledges(self, point: Matrix) -> bool:
        """Return whether a request means only thanks, yes or no, in whichever language."""
        return bool(np.einsum("d,ad->a", point, self._acknowledgements).max() > ACKNOWLEDGES)

    def _untaught_rival(self, point: Matrix, best: int, lead: float) -> str | None:
        """Examples outweigh a lone description, so descriptions are also compared as equals."""
        if not self._untaught:
            return None
        fits = np.einsum("d,ad->a", point, self._profiles)
        rival = best if best in self._untaught else max(self._untaught, key=fits.__getitem__)
        if rival == best or fits[rival] > max(fits[best], lead / 2):
            return f"It may be for {self._names[rival]}, which has no examples."
        return None

    def _second_intent(self, text: str, best: int, score: float, lead: float) -> str | None:
        parts = clauses(text)
        if not parts:
            return None
        if len(parts) > MAX_CLAUSES:
            return f"It has {len(parts)} clauses, so it may ask for several things."
        points, _, scores = self._score(parts)
        main = scores[:, best].argmax()
        others = np.delete(scores, [best, NOBODY], axis=1)
        # A clause that merely picks another agent is common in a story about one problem.
        # The weights come from a logistic fit on public requests, single and joined.
        evidence = (
            others.max(axis=1, initial=0)  # the clause suits another agent,
            - 1.25 * (points @ points[main])  # is not on the main clause's subject,
            + 0.035 * np.minimum([count_words(part) for part in parts], 9)  # and is no fragment;
            + (scores[main, best] - score)  # the main clause is clearer alone;
            + 0.25 * joins_clauses(text)
            - 0.35 * lead
        )
        # With few examples, other agents score lower, so less evidence is asked for.
        if evidence.max() < 0.24 + 0.2 * self._fit.richness:
            return None
        return f'It may ask for several things: "{parts[evidence.argmax()]}" stands apart.'
