"""`retinue map`."""

import json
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
    login,
    read_limits,
    team_flag,
)
from retinue.cli.runs import LimitOption, ResultTypeOption, UserOption
from retinue.core.names import new_id
from retinue.core.references import load_reference
from retinue.core.text import count
from retinue.interruption import Interrupted
from retinue.tracing.text import plain

_MOST_QUESTIONS = 5


def map_rows(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="CSV, JSON, Parquet or Excel.")],
    agent: Annotated[str, typer.Option(metavar="NAME", help="Who works on each row.")],
    task: Annotated[str, typer.Option(metavar="TEXT", help='Such as "Classify: {text}".')],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Its suffix picks the format.")],
    team: TeamOption = None,
    model: ModelOption = None,
    id: Annotated[
        str | None, typer.Option("--id", metavar="RUN_ID", help="The same again does what is left.")
    ] = None,
    first: Annotated[
        int | None, typer.Option(metavar="N", help="Try N rows, and estimate the cost of all.")
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option(metavar="N", help="Rows at once. Default: the team's max_agents.")
    ] = None,
    result_type: ResultTypeOption = None,
    user: UserOption = None,
    limit: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run an agent over each row of a table."""
    from retinue.cli.report import EXIT_STATUS

    loaded, id = load_team(team, model), id if id is not None else new_id()
    loaded._runner.login, again = login(), f"To go on, give the same command with --id {id}"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"run {plain(id)}", file=sys.stderr)
    try:
        with redirect_stdout(sys.stderr):  # what a tool prints is no result
            run = loaded.map(
                table,
                agent=agent,
                task=task,
                out=out,
                id=id,
                first=first,
                concurrency=concurrency,
                result_type=result_type and load_reference(result_type, Path.cwd()),
                user=user,
                limits=read_limits(limit),
            )
    except KeyboardInterrupt:
        line = f"Interrupted. Any rows that are done are in {out}. {again}"
        raise Interrupted(plain(line)) from None
    done = sum(each.status == "done" for each in run.tasks if each.row and each.parent == "root")
    said = [f"Wrote {out}, with {count(done, 'row')} done.", run.estimate]
    print(
        json.dumps(run.model_dump(mode="json")) if as_json else plain(" ".join(filter(None, said)))
    )
    notes = [f"{q.task} asks ({q.id}): {q.text}" for q in run.questions[:_MOST_QUESTIONS]]
    if run.questions:
        how = f"retinue resume {id}{team_flag(loaded)} --answer {run.questions[0].id}=TEXT"
        notes.append(f"{count(len(run.questions), 'question')} open. To answer: {how}")
    for note in [*notes, run.reason, again] if run.status != "done" else []:
        print(plain(note), file=sys.stderr) if note else None
    raise typer.Exit(EXIT_STATUS.get(run.status, 1))
