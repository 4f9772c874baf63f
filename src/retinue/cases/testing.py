"""A whole test, from its cases to its report."""

import time
from collections.abc import Mapping
from os import PathLike
from types import SimpleNamespace
from typing import Any

from retinue.cases.reading import Cases, read_cases
from retinue.cases.report import Report
from retinue.cases.results import CaseResult, total
from retinue.cases.running import run_cases
from retinue.core.errors import InputError
from retinue.core.threads import in_thread
from retinue.engine.runs.runner import Runner
from retinue.tracing.bar import Bar

MAX_REPEAT = 1_000

Earlier = Report | str | PathLike[str]


async def run_test(
    runner: Runner,
    source: Cases,
    repeat: int,
    against: Earlier | None,
    limits: Mapping[str, Any] | None,
) -> Report:
    if not (isinstance(repeat, int) and 1 <= repeat <= MAX_REPEAT):
        raise InputError(f"repeat takes a whole number from 1 to {MAX_REPEAT:,}, not {repeat!r}.")
    earlier = against if against is None or isinstance(against, Report) else Report.read(against)
    cases = await in_thread(read_cases, source, await runner.engine.roster_for(None))
    started = time.monotonic()
    async with Bar(len(cases) * repeat, "cases").shown() as bar:
        tried = await run_cases(
            runner, cases, repeat, limits, lambda each: bar.count(failed=bool(each.why))
        )
    redact = runner.roster.redactor().text
    results = [
        CaseResult.of(redact("\n".join(case.requests)), case.name and redact(case.name), attempts)
        for case, attempts in zip(cases, tried, strict=True)
    ]
    attempts = [attempt for each in tried for attempt in each]
    report = Report(
        passed=sum(result.passed for result in results),
        failed=sum(not result.passed for result in results),
        cases=results,
        usage=total(run for attempt in attempts for run in (*attempt.runs, *attempt.judgements)),
        repeat=repeat,
        seconds=time.monotonic() - started,
    )
    return report if earlier is None else report.compared_with(earlier)


async def answer_example(runner: Runner, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Run the inputs of a dataset's example as a case, and give the last run's JSON."""
    example = SimpleNamespace(inputs=inputs, outputs=None)
    cases = await in_thread(read_cases, [example], await runner.engine.roster_for(None))
    ((attempt,),) = await run_cases(runner, cases, 1, None, lambda _: None)
    run = attempt.runs[-1]
    return {**run.model_dump(mode="json"), "agent": run.tasks[0].agent}
