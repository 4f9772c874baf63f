"""`retinue runs`, `cancel` and `files`: they work on the store, and need no team."""

import json as json_format
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retinue.cli.options import JsonOption, open_the_store
from retinue.core.errors import InputError
from retinue.core.text import count, one_line
from retinue.tracing.text import plain

if TYPE_CHECKING:
    from retinue.storage.store import RunFilter

app = typer.Typer(invoke_without_command=True)

StatusOption = Annotated[str | None, typer.Option("--status", help="Only runs with this status.")]
ThreadOption = Annotated[
    str | None, typer.Option("--thread", metavar="ID", help="Only this thread's runs.")
]
SinceOption = Annotated[
    str | None, typer.Option("--since", metavar="AGE", help="Only runs newer than, say, 2h.")
]
LastOption = Annotated[
    int, typer.Option("--last", metavar="N", min=1, max=10**9, help="Only the latest N.")
]


@app.callback()
def runs(
    context: typer.Context,
    status: StatusOption = None,
    thread: ThreadOption = None,
    since: SinceOption = None,
    last: LastOption = 50,
    json: JsonOption = False,
) -> None:
    """List the stored runs, or prune them."""
    from retinue.core.threads import wait_for

    if context.invoked_subcommand:
        if status or thread or since:
            raise InputError("Put the filters after the word prune.")
        return
    found = wait_for(open_the_store().runs(run_filter(status, thread, since, last)))
    width = max((len(run.id) for run in found), default=0)
    for run in found:
        when = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M}"
        line = f"{run.id:{width}}  {when}  {run.status:11}  {one_line(run.request, 60)}"
        print(
            json_format.dumps(run.model_dump(exclude={"files", "recap"})) if json else plain(line)
        )


@app.command()
def prune(
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Such as 30d.")] = None,
    status: StatusOption = None,
    thread: ThreadOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say which.")] = False,
) -> None:
    """Delete runs and their files. Unfinished ones stay, unless --status names them."""
    from dataclasses import replace

    from retinue.core.threads import wait_for

    if not (older_than or status or thread):
        raise InputError("Say which runs, with --older-than, --status or --thread.")
    store, wanted = open_the_store(), replace(run_filter(status, thread), before=_ago(older_than))
    ids = [
        run.id
        for run in wait_for(store.runs(wanted))
        if status or run.status not in ("running", "needs_input")
    ]
    if dry_run:
        print(*ids, f"Would delete {count(len(ids), 'run')}.", sep="\n")
    else:
        print(f"Deleted {count(len(wait_for(store.delete(ids))), 'run')}.")


def cancel(run_id: Annotated[str, typer.Argument(metavar="RUN_ID")]) -> None:
    """Stop a run, in whichever process it is at work."""
    from retinue.core.threads import wait_for
    from retinue.storage import stored_runs

    print(f"Run {run_id} is {wait_for(stored_runs.cancel(open_the_store(), run_id)).status}.")


def files(
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID")],
    out: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", file_okay=False, help="Save them there.")
    ] = None,
) -> None:
    """List or save the files that a run wrote."""
    from retinue.core.threads import wait_for
    from retinue.core.views import as_run
    from retinue.storage.attachments import save
    from retinue.storage.stored_runs import load_record

    store = open_the_store()
    written = as_run(wait_for(load_record(store, run_id)), {}).files
    if out:
        save(written, store.blobs, out)
    for file in written:
        about = f"{file.size:,} bytes, version {file.version} by {file.author}"
        print(plain(f"{(out or Path()) / file.path}  {about}"))


def run_filter(
    status: str | None, thread: str | None, since: str | None = None, last: int | None = None
) -> "RunFilter":
    from retinue.storage.store import RunFilter

    return RunFilter(thread=thread, status=status, since=_ago(since), last=last)


def _ago(age: str | None) -> float | None:
    from retinue.core.units import parse_duration

    if age and age.strip().isdigit():
        raise InputError(f"Give the age a unit, as in {age}d or {age}h.")
    try:
        return time.time() - parse_duration(age) if age else None
    except ValueError as error:
        raise InputError(f"{error}.") from None
