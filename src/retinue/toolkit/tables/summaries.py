"""Rows that sum up other rows. Left in, they would double every sum.

A row is left out only when its label and the arithmetic both say that it is one.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate

from retinue.toolkit.tables.figures import is_figure

_SUMS = (
    "(?:sub-? ?)?totals?|sum|(?:zwischen|end)?summe|gesamt(?:summe|ergebnis|betrag)?|insgesamt"
    "|(?:sub)?totaal|totale|totalt|totaux|sous-total|summa|suma|soma|razem|celkem|toplam|yhteensä"
    "|összesen|i alt|итого|всего|合計|小計|総計|合计|小计|总计|합계"
)
_MEANS = (
    "averages?|avg|mean|durchschnitt|mittelwert|moyenne|promedio|m[eé]dia|gemiddelde?|среднее|平均"
)
_EITHER = "all|overall|combined|alle|tous|toutes|ensemble|todos|todas|tutti|median|min|max|count"
_WORDS = f"{_SUMS}|{_MEANS}|{_EITHER}"
LONGEST_LABEL = 60
_GAP = r"[-–_ .,:/*=()\[\]]"
# Python and DuckDB read this alike. A word for a sum counts anywhere, and the others at an end.
LABEL = (
    rf"(?i)^[-*=_ (\[]*({_WORDS})(?:[ .:/(*=\])]|$)|[ /(]({_WORDS})[-*=_ .:)\]]*$"
    rf"|(?:^|{_GAP})({_SUMS})(?:{_GAP}|$)"
)

_MOST_WORDS = 4
_MOST_SECTIONS = 20
_ROUNDED_SHARE = 0.02

Amounts = Sequence[float | None]
"""A row's numbers, one for each column of numbers."""


@dataclass(frozen=True)
class Tally:
    """The sum and the count of the numbers of some rows, for each column of numbers."""

    sums: tuple[float, ...]
    counts: tuple[int, ...]

    @classmethod
    def of(cls, amounts: Amounts) -> "Tally":
        return cls(tuple(a or 0 for a in amounts), tuple(int(a is not None) for a in amounts))

    def plus(self, other: "Tally", sign: int = 1) -> "Tally":
        return Tally(
            tuple(a + sign * b for a, b in zip(self.sums, other.sums, strict=True)),
            tuple(a + sign * b for a, b in zip(self.counts, other.counts, strict=True)),
        )


@dataclass(frozen=True)
class SummaryLabel:
    text: str
    word: str
    is_inside: bool
    """Whether the word is within the text, where it more often means something else."""

    @property
    def says_sum(self) -> bool:
        return bool(re.fullmatch(_SUMS, self.word))

    @property
    def is_bare(self) -> bool:
        """Whether it is the word alone, unlike "Total Recall" and "All Saints"."""
        return self.text.strip("-*=_ .:()[]").removeprefix("grand ") == self.word


def label_of(row: Sequence[str]) -> SummaryLabel | None:
    """Its first text, if that speaks of a summary. A later one must say "total" or just "all"."""
    for place, cell in enumerate(cell for cell in row if cell and not is_figure(cell)):
        if len(cell) <= LONGEST_LABEL and (found := re.search(LABEL, cell)):
            label = SummaryLabel(
                cell.lower(), (found[1] or found[2] or found[3]).lower(), bool(found[3])
            )
            is_remark = label.is_inside and len(cell.split()) > _MOST_WORDS
            if not place or (label.says_sum and not is_remark) or label.text == "all":
                return label
    return None


def confirmed(labelled: Sequence[tuple[SummaryLabel, Amounts]], runs: Sequence[Tally]) -> set[int]:
    """The places of the labelled rows that add up. `runs` are the other rows, around each."""
    everything = set(range(len(labelled)))
    bare = {place for place, (label, _) in enumerate(labelled) if label.is_bare}
    found: set[int] = set()
    # A labelled row may be a record that the others count, as the company Total is.
    for presumed in (everything, bare, set()):
        found |= set(_adding_up(labelled, runs, presumed | found))
    # A label that many records share, such as the rating "Average", adds up now and then by chance.
    rows = Counter(label.text for label, _ in labelled)
    right = Counter(labelled[place][0].text for place in found)
    return {
        place
        for place, (label, _) in enumerate(labelled)
        if place in found and right[label.text] >= rows[label.text] / (2 if label.says_sum else 1)
    }


def _adding_up(
    labelled: Sequence[tuple[SummaryLabel, Amounts]], runs: Sequence[Tally], summaries: set[int]
) -> Iterator[int]:
    """Those that sum up all the other records, or the sections just above or just below them."""
    nothing = Tally.of([None] * len(runs[0].sums))
    own = [nothing if n in summaries else Tally.of(row) for n, (_, row) in enumerate(labelled)]
    steps = (tally.plus(run) for tally, run in zip(own, runs[1:], strict=True))
    *before, whole = accumulate(steps, Tally.plus, initial=runs[0])
    for place, (label, amounts) in enumerate(labelled):
        if place in summaries and not any(amounts):
            continue
        start, end = before[place], before[place].plus(own[place])
        near = range(max(0, place - _MOST_SECTIONS), min(len(own), place + _MOST_SECTIONS))
        edges = [nothing, whole, *(before[n] for n in near if n in summaries and n != place)]
        above = [start.plus(edge, -1) for edge in edges if edge.counts < start.counts]
        below = [edge.plus(end, -1) for edge in edges if edge.counts > end.counts]
        if not label.says_sum:  # among the means of many groups, one would fit by chance
            above, below = (sorted(side, key=lambda t: t.counts)[:1] for side in (above, below))
        if any(_fits(label, amounts, g) for g in (whole.plus(own[place], -1), *above, *below)):
            yield place


def _fits(label: SummaryLabel, amounts: Amounts, group: Tally) -> bool:
    """At least half of its numbers must be sums or means: the rest may be years or shares."""
    if max(group.counts, default=0) < (1 if label.says_sum and not label.is_inside else 2):
        return False
    sums = means = 0
    for amount, total, count in zip(amounts, group.sums, group.counts, strict=True):
        if amount is not None and count and (amount or not total):
            sums += (is_sum := is_rounded_sum(amount, total, count))
            means += not is_sum and abs(amount - total / count) <= _half_step(amount) * 1.001
    is_as_labelled = sums if label.says_sum else means or not re.fullmatch(_MEANS, label.word)
    return bool(is_as_labelled) and 2 * (sums + means) >= sum(a is not None for a in amounts) > 0


def is_rounded_sum(amount: float, total: float, parts: int) -> bool:
    """Each part may have been rounded to the place at which the summary ends."""
    off = abs(amount - total) - 1e-9 * abs(total)
    return off <= _ROUNDED_SHARE * abs(amount) and off <= _half_step(amount) * (parts + 1)


def _half_step(amount: float) -> float:
    return 10.0 ** min(0, int(Decimal(f"{amount:.12g}").as_tuple().exponent)) / 2
