"""`retinue test`."""

import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from retinue.cli.options import (
    JsonOption,
    ModelOption,
    TeamOption,
    load_team,
    read_limits,
    team_flag,
)
from retinue.core.errors import InputError

_CASES = "A JSON Lines, YAML or CSV file, or langsmith:DATASET."


def test(
    cases: Annotated[str, typer.Argument(metavar="CASES", help=_CASES)] = "cases.yaml",
    team: TeamOption = None,
    model: ModelOption = None,
    repeat: Annotated[int, typer.Option(metavar="N", help="Try each case so many times.")] = 1,
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Compare with an earlier --json.")
    ] = None,
    limit: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=N", help="Set a limit for the whole test, as in cost=2."),
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Run test cases on a team. The exit status is 1 if any fails."""
    from retinue.cases.showing import as_text

    loaded, limits = load_team(team, model), read_limits(limit)
    if junit and (junit.is_dir() or junit.resolve() == Path(cases).resolve()):
        raise InputError(f"--junit cannot write to {junit}. Name a file such as junit.xml.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with redirect_stdout(sys.stderr):  # what a tool prints is no part of the report
        report = loaded.test(cases, repeat=repeat, against=against, limits=limits)
    print(
        report.model_dump_json(ensure_ascii=True) if as_json else as_text(report, team_flag(loaded))
    )
    if junit:
        try:
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.write_text(report.junit(), encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {junit}: {error.strerror}.") from None
    raise typer.Exit(0 if report else 1)
