"""How well a router does on labelled requests."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from retinue.core.decision import Decision
from retinue.core.errors import InputError, choices
from retinue.routing.labelled import Labels, Row, read_rows
from retinue.routing.router import Router
from retinue.routing.verdict import Verdict

MARGINS = [step / 100 for step in range(1, 101)]
WORST = 10


class Result(BaseModel):
    """What one margin gives. A share of nothing is None."""

    margin: float
    routed: int
    correct: int
    precision: float | None
    """The share of routed requests that went right. One that is out of scope never does."""
    coverage: float | None
    """The share of in-scope requests that were routed."""


class Confusion(BaseModel):
    expected: str | None
    got: str
    count: int
    line: int
    example: str


class RoutingReport(Result):
    requests: int
    out_of_scope: int
    confusions: list[Confusion]
    target_precision: float
    suggested: Result | None
    """The lowest margin that meets the target, if any does."""


@dataclass(frozen=True)
class _Case:
    row: Row
    expected: str | None
    found: Decision | Verdict

    def pick(self, margin: float) -> str | None:
        if isinstance(self.found, Verdict) and (self.found.doubt or self.found.lead < margin):
            return None
        return self.found.agent


def evaluate(router: Router, path: Path, precision: float) -> RoutingReport:
    """Route each request of a labelled file, and find the margin that would give `precision`."""
    labels = Labels(router.names)
    rows = read_rows(path, labels)
    expected = [_expected(row, path, labels, router.names) for row in rows]
    cases = [
        _Case(row, agent, router.weigh(row.text, margin=0))
        for row, agent in zip(rows, expected, strict=True)
    ]
    results = (_result(cases, margin) for margin in MARGINS)
    return RoutingReport(
        **_result(cases, router.settings.margin).model_dump(),
        requests=len(cases),
        out_of_scope=expected.count(None),
        confusions=_confusions(cases, router.settings.margin),
        target_precision=precision,
        suggested=next(
            (result for result in results if (result.precision or 0) >= precision), None
        ),
    )


def _expected(row: Row, path: Path, labels: Labels, names: Sequence[str]) -> str | None:
    if row.label is None:
        raise InputError(f'{path} has no labels. It needs the columns or keys "text" and "agent".')
    if not labels.knows(row.label):
        raise InputError(
            f'{path}, line {row.line}: the label "{row.label[:80]}" is no agent of this team. '
            f"{choices(row.label[:80], names)} Leave it empty for a request that is out of scope."
        )
    return labels.agent(row.label)


def _result(cases: Sequence[_Case], margin: float) -> Result:
    routed = [(case.expected, pick) for case in cases if (pick := case.pick(margin))]
    correct = sum(expected == pick for expected, pick in routed)
    covered = sum(expected is not None for expected, _ in routed)
    in_scope = sum(case.expected is not None for case in cases)
    return Result(
        margin=margin,
        routed=len(routed),
        correct=correct,
        precision=correct / len(routed) if routed else None,
        coverage=covered / in_scope if in_scope else None,
    )


def _confusions(cases: Sequence[_Case], margin: float) -> list[Confusion]:
    wrong: dict[tuple[str | None, str], list[Row]] = defaultdict(list)
    for case in cases:
        if (pick := case.pick(margin)) and pick != case.expected:
            wrong[case.expected, pick].append(case.row)
    worst = sorted(wrong.items(), key=lambda item: -len(item[1]))[:WORST]
    return [
        Confusion(
            expected=expected, got=got, count=len(rows), line=rows[0].line, example=rows[0].text
        )
        for (expected, got), rows in worst
    ]
