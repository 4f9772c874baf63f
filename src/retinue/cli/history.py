"""`retinue runs` and `forget`: the commands that work on the store."""

import json as json_format
import sys
import time
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from retinue.cli.options import (
    JsonOption,
    OwnerOption,
    TeamOption,
    UserFilter,
    load_team,
    open_the_store,
)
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
    team: TeamOption = None,
    status: StatusOption = None,
    thread: ThreadOption = None,
    user: UserFilter = None,
    owner: OwnerOption = None,
    since: SinceOption = None,
    last: LastOption = 50,
    json: JsonOption = False,
) -> None:
    """List the stored runs, or prune them."""
    from retinue.core.threads import wait_for

    if context.invoked_subcommand:
        if any(given is not None for given in (team, status, thread, user, owner, since)):
            raise InputError("Put the filters after the word prune.")
        return
    wanted = run_filter(status, thread, user, owner, since, last)
    found = wait_for(open_the_store(team).runs(wanted))
    width = max((len(run.id) for run in found), default=0)
    for run in found:
        when = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M}"
        whose = f"{run.user}: " if run.user else ""
        line = f"{run.id:{width}}  {when}  {run.status:11}  {whose}{one_line(run.request, 60)}"
        shown = run.model_dump(exclude=run.INTERNAL)
        print(json_format.dumps(shown) if json else plain(line))


@app.command()
def prune(
    team: TeamOption = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Only threads that have been quiet for, say, 30d."),
    ] = None,
    status: StatusOption = None,
    thread: ThreadOption = None,
    user: UserFilter = None,
    owner: OwnerOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say which.")] = False,
) -> None:
    """Delete runs and their files. Those that can be resumed stay, unless --status names them."""
    from retinue.core.threads import wait_for
    from retinue.storage.pruning import prunable

    if not (older_than or status or thread or user or owner):
        raise InputError(
            "Say which runs, with --older-than, --status, --thread, --user or --owner."
        )
    if "" in (older_than, status, thread, user):
        raise InputError("One of the filters is empty. Give it a value, or leave it out.")
    store, wanted = open_the_store(team, to_delete=True), run_filter(status, thread, user, owner)
    ids, kept = wait_for(prunable(store, wanted, _ago(older_than)))
    if dry_run:
        print(*ids, f"Would delete {count(len(ids), 'run')}.", sep="\n")
    else:
        print(f"Deleted {count(len(wait_for(store.delete(ids))), 'run')}.")
    if kept:
        history = ", and the other runs on their threads" if older_than else ""
        print(
            f"Kept {count(kept, 'run')} that can be resumed{history}. --status deletes those.",
            file=sys.stderr,
        )


def forget(
    user: Annotated[str, typer.Argument(metavar="USER")],
    team: TeamOption = None,
    owner: OwnerOption = None,
    json: JsonOption = False,
) -> None:
    """Remove all that is stored of a user."""
    gone = load_team(team).forget(user, owner=owner)
    kinds = gone.model_dump(exclude={"user", "owner"})
    listed = ", ".join(f"{kind}: {number:,}" for kind, number in kinds.items())
    said = (
        f"Forgot {user}. Deleted {listed}."
        if any(kinds.values())
        else f"Nothing is stored of {user}."
    )
    print(gone.model_dump_json() if json else plain(said))


def run_filter(
    status: str | None,
    thread: str | None,
    user: str | None,
    owner: str | None,
    since: str | None = None,
    last: int | None = None,
) -> "RunFilter":
    from retinue.storage.store import RunFilter

    return RunFilter(thread, status, _ago(since), last=last, owner=owner, user=user)


def _ago(age: str | None) -> float | None:
    from retinue.core.units import parse_duration

    if age and age.strip().isdigit():
        raise InputError(f"Give the age a unit, as in {age}d or {age}h.")
    try:
        return time.time() - parse_duration(age) if age else None
    except ValueError as error:
        raise InputError(f"{error}.") from None
