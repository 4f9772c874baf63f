"""A test's report as text, as a table in a notebook, and as JUnit XML."""

import re
from collections.abc import Callable, Iterator
from html import escape
from xml.etree import ElementTree

from retinue.cases.results import CaseResult, Change, Results
from retinue.core.text import count, dollars, one_line
from retinue.tracing.text import plain

_MOST_ROWS = 500


def as_text(report: Results, team_flag: str = "") -> str:
    lines = []
    for case in report.cases:
        rate = f"  {_tries(case, report)}" if report.repeat > 1 else ""
        if rate or not case.passed:
            lines.append(f"{_verdict(case)}{rate}  {one_line(case.title, 100)}")
        if not case.passed:
            lines += [f"  {case.why}", f"  To see the run: retinue trace {case.run}{team_flag}", ""]
    return plain("\n".join([*lines, *_summary(report)]))


def as_html(report: Results) -> str:
    def row(case: CaseResult) -> str:
        cells = [
            _tries(case, report),
            one_line(case.title, 200),
            case.why or "",
            f"{case.model_calls or 0:g}",
            dollars(case.cost),
            f"{case.seconds or 0:.1f}",
            case.run or "",
        ]
        colour = "#2f9e5b" if case.passed else "#e5484d"
        written = "".join(f'<td style="text-align:left">{escape(cell)}</td>' for cell in cells)
        return f'<tr><td><b style="color:{colour}">{_verdict(case)}</b></td>{written}</tr>'

    heads = ("", "Passed", "Case", "Why", "Calls", "Cost", "Seconds", "Run")
    head = "".join(f'<th style="text-align:left">{name}</th>' for name in heads)
    failures_first = sorted(report.cases, key=lambda case: case.passed)
    more = len(failures_first) - _MOST_ROWS
    notes = [
        *([f"{count(more, 'more case')} in to_frame()."] if more > 0 else []),
        *_summary(report),
    ]
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><table><tr>{head}</tr>'
        f"{''.join(map(row, failures_first[:_MOST_ROWS]))}</table>"
        f"{''.join(f'<div>{escape(note)}</div>' for note in notes)}</div>"
    )


def as_junit(report: Results) -> str:
    about = {"tests": str(len(report.cases)), "failures": str(report.failed), "errors": "0"}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", about, name="retinue", time=f"{report.seconds:.3f}"
    )
    for case in report.cases:
        name, seconds = _for_xml(one_line(case.title, 200)), f"{case.seconds or 0:.3f}"
        element = ElementTree.SubElement(
            suite, "testcase", classname="retinue", name=name, time=seconds
        )
        if why := _for_xml(case.why or ""):
            failure = ElementTree.SubElement(element, "failure", message=one_line(why, 300))
            failure.text = f"{why}\nPassed {_tries(case, report)}. The run: {case.run}"
    return ElementTree.tostring(root, "unicode")


def _summary(report: Results) -> Iterator[str]:
    used = report.usage
    yield (
        f"{report.passed:,} passed and {report.failed:,} failed, in {report.seconds:.1f} s. "
        f"{count(used.model_calls, 'model call')}, "
        f"{count(used.input_tokens + used.output_tokens, 'token')}, cost {dollars(used.cost)}."
    )
    if not (against := report.against):
        return
    for label, titles in (("Fixed", against.fixed), ("Broke", against.broke)):
        yield from (f"{label}: {one_line(title, 100)}" for title in titles)
    yield (
        f"Against the earlier test: {len(against.fixed)} fixed, {len(against.broke)} broke, "
        f"{len(against.new)} new and {len(against.gone)} gone."
    )
    changes = [
        f"calls {_change(against.model_calls, lambda n: f'{round(n, 1):g}')}",
        f"cost {_change(against.cost, dollars)}",
        f"time {_change(against.seconds, lambda n: f'{n:.1f} s')}",
    ]
    yield f"For one try of the cases in both: {', '.join(changes)}."


def _change(change: Change, written: Callable[[float], str]) -> str:
    if change.before is None or change.after is None:
        return "unknown"
    share = f" ({change.after / change.before - 1:+.0%})" if change.before else ""
    return f"{written(change.before)} to {written(change.after)}{share}"


def _verdict(case: CaseResult) -> str:
    return "pass" if case.passed else "FAIL"


def _tries(case: CaseResult, report: Results) -> str:
    rate = case.passed if case.pass_rate is None else case.pass_rate
    return f"{round(rate * report.repeat)}/{report.repeat}"


def _for_xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "", plain(text))
