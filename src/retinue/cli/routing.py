"""The commands that show, measure and teach routing."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retinue.cli.options import TeamOption, load_team
from retinue.core.decoding import text_of
from retinue.core.errors import InputError
from retinue.core.text import one_line
from retinue.tracing.text import plain

if TYPE_CHECKING:
    from retinue.routing.evaluation import Result, RoutingReport

MAX_LINE_BYTES = 1_000_000  # more than the longest request takes in UTF-8

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Ids = Annotated[list[str] | None, typer.Argument(help="Ids from `retinue examples list`.")]
Every = Annotated[bool, typer.Option("--all", help="Every candidate.")]

examples_app = typer.Typer(help="Review the examples that a team learns.", no_args_is_help=True)


def route(
    team: TeamOption = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add scores and the reason.")] = False,
) -> None:
    """Say where each line of input would go. Calls no chat model."""
    from retinue.core.decision import Decision

    loaded = load_team(team)
    if sys.stdin.isatty():
        typer.echo("Type a request on each line. Ctrl-D ends.", err=True)
    for number, text in enumerate(_input_lines(), 1):
        try:
            decision = loaded.route(text) if text.strip() else Decision(reason="It is blank.")
        except InputError as error:  # every line gets its answer, so that the two line up
            typer.echo(f"Line {number}: {plain(str(error))}", err=True)
            decision = Decision(reason=str(error))
        shown = decision.model_dump(include=None if explain else {"agent", "by"})
        typer.echo(json.dumps({"text": text, **shown}))


def evaluate(
    file: Annotated[Path, typer.Argument(help="CSV or JSON Lines with `text` and `agent`.")],
    team: TeamOption = None,
    precision: Annotated[
        float, typer.Option(help="The precision to find a margin for, as 0.98 or 98.")
    ] = 0.98,
    as_json: AsJson = False,
) -> None:
    """Measure routing on labelled requests. Calls no chat model."""
    from retinue.routing import evaluation

    if not 0 < precision <= 100:
        raise InputError(f"--precision is {precision:g}. Give a share such as 0.98.")
    target = precision / 100 if precision > 1 else precision
    report = evaluation.evaluate(load_team(team)._router, file, target)
    typer.echo(json.dumps(report.model_dump()) if as_json else plain("\n".join(_describe(report))))


@examples_app.command("list")
def list_examples(
    team: TeamOption = None,
    accepted: Annotated[bool, typer.Option("--accepted", help="List those in use.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the candidates: id, agent, source and request."""
    examples = load_team(team).examples
    found = examples.accepted() if accepted else examples.candidates()
    if as_json:
        typer.echo(json.dumps([example.model_dump() for example in found]))
        return
    for example in found:
        text = " ".join(example.text.split())
        typer.echo(plain(f"{example.id}\t{example.agent}\t{example.source}\t{text}"))
    if not found:
        typer.echo("There are none. A team gathers them with `routing: {learn: true}`.", err=True)


@examples_app.command()
def accept(ids: Ids = None, every: Every = False, team: TeamOption = None) -> None:
    """Route by these candidates from now on."""
    examples = load_team(team).examples
    chosen = _chosen(ids, every) or [example.id for example in examples.candidates()]
    examples.accept(*chosen)
    typer.echo(f"Accepted {len(chosen)}.")


@examples_app.command()
def drop(ids: Ids = None, every: Every = False, team: TeamOption = None) -> None:
    """Forget these examples, accepted or not. --all forgets only those not yet accepted."""
    examples = load_team(team).examples
    chosen = _chosen(ids, every) or [example.id for example in examples.candidates()]
    examples.drop(*chosen)
    typer.echo(f"Dropped {len(chosen)}.")


@examples_app.command()
def correct(request: str, agent: str, team: TeamOption = None) -> None:
    """Say which agent a request should have gone to, and print the new candidate's id."""
    example = load_team(team).examples.correct(request, agent)
    typer.echo(example.id)
    typer.echo(f"To route by it: retinue examples accept {example.id}", err=True)


def _chosen(ids: list[str] | None, every: bool) -> list[str]:
    if bool(ids) == every:
        raise InputError("Give either ids from `retinue examples list`, or --all.")
    return list(dict.fromkeys(ids or []))


def _input_lines() -> Iterator[str]:
    while line := sys.stdin.buffer.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES:
            raise InputError("A line of input is over 1 MB. Give one request on each line.")
        yield text_of(line).rstrip("\r\n")


def _describe(report: "RoutingReport") -> Iterator[str]:
    yield f"Requests   {report.requests:,}, of which {report.out_of_scope:,} out of scope"
    yield f"Margin     {report.margin:g}"
    yield f"Precision  {_percent(report.precision)} of the {report.routed:,} routed"
    yield f"Coverage   {_percent(report.coverage)} of the requests in scope"
    if report.confusions:
        yield "\nWorst confusions"
    for worst in report.confusions:
        pair = f"{worst.expected or 'out of scope'} -> {worst.got}"
        yield f"{worst.count:>5}  {pair}, as on line {worst.line}: {one_line(worst.example, 80)}"
    yield f"\n{_advice(report.target_precision, report.suggested)}"


def _advice(target: float, best: "Result | None") -> str:
    if best is None:
        return f"No margin gives {_percent(target)} precision. Add examples, and check the rules."
    return (
        f"For {_percent(target)} precision, set `routing: {{margin: {best.margin:g}}}`. On this "
        f"file that gives {_percent(best.precision)} at {_percent(best.coverage)} coverage."
    )


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"
