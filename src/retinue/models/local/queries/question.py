"""A question, read for what kind of answer it wants."""

from dataclasses import dataclass

from retinue.models.local.english import in_digits, says, terms
from retinue.models.local.queries.catalog import Catalog, Column
from retinue.models.local.queries.conditions import Condition, conditions, row_limit

_HIGH = (
    r"(?<!at )most|top|best|max|maximum|latest|last(?! name)|newest|youngest|busiest|heaviest"
    r"|priciest|(?:high|larg|bigg|long|great|tall|rich)est"
)
_LOW = (
    r"(?<!at )least|worst|min|minimum|earliest|first(?! name| and last)|oldest|fewest"
    r"|(?:low|small|short|cheap|light)est"
)
COUNTING = r"\b(?:how many|number of|count of|count)\b(.*)"


@dataclass(frozen=True)
class Question:
    text: str
    """Without the values that it mentions, so that a title's words are not taken for cues."""
    conditions: list[Condition]
    catalog: Catalog
    plotted: bool = False
    """Whether the answer is a chart, which takes labels and a figure for each."""

    @classmethod
    def read(cls, text: str, catalog: Catalog, plotted: bool = False) -> "Question":
        found, rest = conditions(in_digits(text), catalog)
        return cls(rest, found, catalog, plotted)

    @property
    def counts(self) -> bool:
        return says(self.text, COUNTING)

    @property
    def on_topic(self) -> bool:
        """Whether it uses any word of the database's own."""
        known = {term for path in self.catalog.columns for term in terms(path) if len(term) > 2}
        return bool(known.intersection(terms(self.text)))

    @property
    def ranks(self) -> bool:
        return says(self.text, f"{_HIGH}|{_LOW}")

    @property
    def limit(self) -> str:
        return row_limit(self.text) or ("10" if self.plotted else "1")

    def direction(self, measure: Column | None) -> str:
        ascending = says(self.text, _LOW)
        if says(self.text, "oldest|youngest") and measure and "age" in terms(measure.name):
            ascending = not ascending
        return "ASC" if ascending else "DESC"
