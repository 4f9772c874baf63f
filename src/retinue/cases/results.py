"""What a test found. Its JSON is a stored format, since `against` reads an earlier one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from retinue.core.errors import InputError
from retinue.core.record_files import read_text
from retinue.core.run import Run, Usage
from retinue.core.validation import describe

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Attempt:
    why: str | None
    """Why it failed, or None if it passed."""
    runs: Sequence[Run]
    judgements: Sequence[Run]
    seconds: float


class CaseResult(BaseModel, frozen=True):
    """The calls, cost and seconds are the team's own, as a mean over the tries."""

    request: str
    """With `turns`, each one's request on a line."""
    name: str | None = None
    passed: bool
    """Whether every try passed."""
    why: str | None = None
    run: str | None = None
    """The id of the run to open: the first that failed, or else the last."""
    pass_rate: float | None = None
    model_calls: float | None = None
    cost: float | None = None
    seconds: float | None = None

    @classmethod
    def of(cls, request: str, name: str | None, attempts: Sequence[Attempt]) -> Self:
        shown = next((attempt for attempt in attempts if attempt.why), attempts[-1])
        used = total(run for attempt in attempts for run in attempt.runs)
        return cls(
            request=request,
            name=name,
            passed=not shown.why,
            why=shown.why,
            run=shown.runs[-1].id,
            pass_rate=fmean(not attempt.why for attempt in attempts),
            model_calls=used.model_calls / len(attempts),
            cost=used.cost and used.cost / len(attempts),
            seconds=fmean(attempt.seconds for attempt in attempts),
        )

    @property
    def title(self) -> str:
        return self.name or self.request


class Change(BaseModel, frozen=True):
    before: float | None
    after: float | None


class Comparison(BaseModel, frozen=True):
    """Cases are paired by name, or else by request. The figures are sums over those in both."""

    fixed: list[str]
    broke: list[str]
    new: list[str]
    gone: list[str]
    model_calls: Change
    cost: Change
    seconds: Change


class Results(BaseModel, frozen=True):
    version: int = FORMAT_VERSION
    """The version of the report's JSON format."""
    passed: int
    """How many cases passed."""
    failed: int
    """How many did not."""
    cases: list[CaseResult]
    """What came of each case."""
    usage: Usage = Usage()
    """Of every try, and of the judge."""
    repeat: int = 1
    """How often each was tried."""
    seconds: float = 0
    """How long the whole test took."""
    against: Comparison | None = None
    """What has changed since an earlier report, if one was given."""

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        """Read the report at `path`, which `retinue test --json` wrote."""
        try:
            report = cls.model_validate_json(read_text(Path(path).expanduser()))
        except ValidationError as error:
            raise InputError(
                f"{path} is no report of a test ({describe(error, 1)}). Write one with: "
                "retinue test CASES --json > FILE. That cannot be the file that --against reads."
            ) from None
        if report.version > FORMAT_VERSION:
            raise InputError(f"A newer Retinue wrote {path}. Upgrade Retinue to read it.")
        return report

    def compared_with(self, earlier: "Results") -> Self:
        """Return a copy whose `against` says what has changed since the `earlier` report."""
        now, before = _by_title(self.cases), _by_title(earlier.cases)
        pairs = [(before[key], case) for key, case in now.items() if key in before]
        changes = {
            figure: Change(
                before=_sum(getattr(old, figure) for old, _ in pairs),
                after=_sum(getattr(new, figure) for _, new in pairs),
            )
            for figure in ("model_calls", "cost", "seconds")
        }
        against = Comparison(
            fixed=[new.title for old, new in pairs if new.passed and not old.passed],
            broke=[new.title for old, new in pairs if old.passed and not new.passed],
            new=[case.title for key, case in now.items() if key not in before],
            gone=[case.title for key, case in before.items() if key not in now],
            **changes,
        )
        return self.model_copy(update={"against": against})


def total(runs: Iterable[Run]) -> Usage:
    used = [run.usage for run in runs]
    counts = ("model_calls", "input_tokens", "output_tokens", "cached_tokens")
    return Usage(
        **{name: sum(getattr(each, name) for each in used) for name in counts},
        cost=_sum(each.cost for each in used if each.model_calls),
        estimated=any(each.estimated for each in used),
    )


def _sum(amounts: Iterable[float | None]) -> float | None:
    """None if any is unknown."""
    listed: list[Any] = list(amounts)
    return None if None in listed else sum(listed)


def _by_title(cases: Iterable[CaseResult]) -> dict[tuple[str, int], CaseResult]:
    seen, found = Counter[str](), {}
    for case in cases:
        seen[case.title] += 1
        found[case.title, seen[case.title]] = case
    return found
