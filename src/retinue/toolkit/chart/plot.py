"""What a chart shows."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["bar", "line", "scatter", "pie"]


@dataclass(frozen=True)
class Plot:
    kind: Kind
    title: str
    x_name: str
    labels: list[str]
    positions: list[float] | None
    """The labels as numbers, if they are."""
    series: list[tuple[str, list[float]]]
    """Each one's name and values. A missing value is NaN."""
