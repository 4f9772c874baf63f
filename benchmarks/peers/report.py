"""The figures as a Markdown table, beside their targets."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import median

from contenders import BY_HAND, DEEPAGENTS, RETINUE, Contender
from teams.roles import WIDTH


@dataclass
class Results:
    samples: dict = field(default_factory=lambda: defaultdict(list))
    """By contender, scenario and figure: one value for each repeat."""
    failures: dict = field(default_factory=dict)
    """By contender and scenario. One failure voids the other repeats."""

    def of(self, contender: Contender, scenario: str, figure: str) -> list[float]:
        failed = (contender, scenario) in self.failures
        return [] if failed else self.samples[contender, scenario, figure]


@dataclass(frozen=True)
class Row:
    title: str
    scenario: str
    figure: str
    digits: int
    most: float | None = None
    """The target for the figure itself."""
    most_ratio: float | None = None
    """The target for its ratio to the best peer."""
    against: tuple[Contender, str] | None = None
    """A peer and its scenario, in place of the best peer."""


ROWS = [
    Row(f"CPU ms per subtask, {WIDTH} wide, on Chat Completions", "wide", "cpu", 1, most_ratio=0.7),
    Row("The same on the Responses API", "responses", "cpu", 1),
    Row(
        "On Chat Completions, stored in SQLite",
        "stored",
        "cpu",
        1,
        most_ratio=1,
        against=(DEEPAGENTS, "wide"),
    ),
    Row("CPU ms for a help-desk request that a rule can route", "desk", "cpu", 1, most_ratio=1),
    Row("Model calls for it", "desk", "calls", 0, most=2),
    Row("CPU ms for one that only a model can route", "routed", "cpu", 1),
    Row("Model calls for it", "routed", "calls", 0),
    Row("Uneven plan: start of the join over the critical path", "uneven", "ratio", 2, most=1.03),
    Row("Seconds from process start to the first model call", "start", "seconds", 2, most_ratio=1),
    Row("Seconds for `retinue --help`", "start", "help", 2, most=0.3),
]


def markdown(results: Results, contenders: list[Contender], scenarios: list[str]) -> str:
    rows = [row for row in ROWS if row.scenario in scenarios]
    names = [f"{c.name} by hand" if c is BY_HAND else c.name for c in contenders]
    table = [["", *names, "retinue over the best peer", "Target"], ["---"] * (len(names) + 3)]
    for row in rows:
        cells = [_cell(results, contender, row) for contender in contenders]
        table.append([row.title, *cells, *_verdict(results, contenders, row)])
    notes = [note for row in rows if (note := _winners(results, contenders, row))]
    notes += [f"{c.name} failed `{s}`: {why}" for (c, s), why in results.failures.items()]
    return "\n".join(
        [
            *(f"| {' | '.join(cells)} |" for cells in table),
            "\nMedians, with the range over the repeats. Lower is better. A dash was not run.\n",
            *(f"- {note}" for note in notes),
        ]
    )


def _cell(results: Results, contender: Contender, row: Row) -> str:
    if values := results.of(contender, row.scenario, row.figure):
        return _with_range(median(values), values, row.digits)
    return "failed" if (contender, row.scenario) in results.failures else "-"


def _with_range(middle: float, values: list[float], digits: int) -> str:
    spread = f" ({min(values):.{digits}f}–{max(values):.{digits}f})"
    return f"{middle:.{digits}f}{spread if min(values) < max(values) else ''}"


def _verdict(results: Results, contenders: list[Contender], row: Row) -> tuple[str, str]:
    ours = results.of(RETINUE, row.scenario, row.figure)
    rivals = [row.against] if row.against else [(c, row.scenario) for c in contenders if c.is_peer]
    theirs = {c.name: values for c, s in rivals if (values := results.of(c, s, row.figure))}
    ratio, compared = None, "-"
    if ours and theirs:
        best = min(theirs, key=lambda name: median(theirs[name]))
        ratio = median(ours) / median(theirs[best])
        by_repeat = [a / b for a, b in zip(ours, theirs[best], strict=True)]
        compared = f"{_with_range(ratio, by_repeat, 2)} x {best}"
    if row.most_ratio:
        return compared, f"at most {row.most_ratio:g} x: {_met(ratio, row.most_ratio)}"
    if row.most:
        return compared, f"at most {row.most:g}: {_met(median(ours) if ours else None, row.most)}"
    return compared, "none"


def _met(value: float | None, most: float) -> str:
    return "not measured" if value is None else "met" if value <= most else "**missed**"


def _winners(results: Results, contenders: list[Contender], row: Row) -> str | None:
    medians = {c: median(v) for c in contenders if (v := results.of(c, row.scenario, row.figure))}
    ours = medians.get(RETINUE, 0)
    ahead = [f"{c.name} ({value / ours:.2f} x)" for c, value in medians.items() if value < ours]
    return (
        f"Ahead of retinue in `{row.scenario}` {row.figure}: {', '.join(ahead)}" if ahead else None
    )
