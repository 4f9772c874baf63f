"""`retinue follow`, `send`, `add-task` and `cancel`: reaching a run from another terminal."""

from contextlib import suppress
from typing import Annotated

import typer

from retinue.cli.options import JsonOption, TeamOption, find_run, team_of_run
from retinue.core.errors import RetinueError

RunArgument = Annotated[str, typer.Argument(metavar="RUN_ID")]


def follow(run_id: RunArgument, team: TeamOption = None, json: JsonOption = False) -> None:
    """Show a run's events until it rests. Ctrl-C leaves the run at work."""
    from retinue.cli.progress import ProgressDisplay
    from retinue.cli.report import EXIT_STATUS, result_text
    from retinue.core.events import dump_event
    from retinue.core.record import RunRecord
    from retinue.core.sharing import ContextKeys
    from retinue.core.threads import iterate
    from retinue.core.views import as_run
    from retinue.storage import stored_runs
    from retinue.tracing.text import plain

    journal = []
    with ProgressDisplay() as progress:
        for event in iterate(stored_runs.follow(find_run(team, run_id).store, run_id)):
            journal.append(event)
            print(dump_event(event), flush=True) if json else progress.hear(event)
    run = as_run(RunRecord.of(journal), ContextKeys())
    if not json:
        print(plain(result_text(run) or f"Run {run.id} is {run.status}. {run.reason or ''}"))
    raise typer.Exit(EXIT_STATUS.get(run.status, 1))


def send(
    run_id: RunArgument,
    text: Annotated[str, typer.Argument(help="What its agents should know.")],
    task: Annotated[
        str | None, typer.Option(metavar="ID", help="Send it to this task alone.")
    ] = None,
    team: TeamOption = None,
) -> None:
    """Send a message to a run that is at work or paused."""
    run = team_of_run(team, None, run_id)[0].send(run_id, text, task=task)
    when = "on the next turn" if run.status == "running" else "once the run is resumed"
    print(f"Sent. It will be read {when}.")


def add_task(
    run_id: RunArgument,
    task: Annotated[str, typer.Argument(help="What the agent should do.")],
    agent: Annotated[
        str, typer.Option(metavar="NAME", help="One of the team's, or one that the run created.")
    ],
    id: Annotated[str | None, typer.Option("--id", metavar="ID", help="Name the task.")] = None,
    needs: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A subtask to wait for.")
    ] = None,
    team: TeamOption = None,
) -> None:
    """Add a subtask to a run that is at work or paused, and print its id."""
    from retinue.core.plan import Subtask
    from retinue.tracing.text import plain

    subtask = Subtask(id or agent, agent, task, needs=needs or ())
    print(plain(team_of_run(team, None, run_id)[0].add_task(run_id, subtask)))


def cancel(
    run_id: RunArgument,
    task: Annotated[
        str | None, typer.Option(metavar="ID", help="Stop only this subtask and those under it.")
    ] = None,
    team: TeamOption = None,
) -> None:
    """Stop a run or one subtask, in whichever process it is at work."""
    from retinue.core.threads import wait_for
    from retinue.storage import stored_runs
    from retinue.tracing.text import plain

    if task is None:  # which needs no team, so that it works though the team is broken
        found = find_run(team, run_id)
        record = wait_for(stored_runs.cancel(found.store, run_id, len(found.journal)))
        if record.status == "cancelled" and str(found.location).startswith("postgres"):
            with suppress(RetinueError):  # only its team knows the cluster, and so its workflow
                wait_for(team_of_run(team, None, run_id)[0]._runner.engine.call_off(record))
        print(f"Run {run_id} is {record.status}.")
    else:
        run = team_of_run(team, None, run_id)[0].cancel(run_id, task=task)
        print(plain(f"Task {task} is cancelled, and run {run_id} is {run.status}."))
