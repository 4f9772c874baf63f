"""`retinue memory`: list and delete what a team keeps, and index its knowledge base."""

import json as json_format
from dataclasses import asdict
from typing import Annotated

import typer

from retinue.cli.options import JsonOption, TeamOption, load_team
from retinue.core.errors import InputError
from retinue.core.text import count, one_line
from retinue.tracing.text import plain

app = typer.Typer(help="List and delete what a team remembers.", no_args_is_help=True)

ScopeOption = Annotated[
    str | None, typer.Option(help="user, thread, login, agent, team or knowledge.")
]
OwnerOption = Annotated[
    str | None, typer.Option(help="Whose it is: a user's, a thread's or an agent's name.")
]


@app.command("list")
def list_notes(
    team: TeamOption = None,
    scope: ScopeOption = None,
    owner: OwnerOption = None,
    json: JsonOption = False,
) -> None:
    """Show memories and indexed documents."""
    for note in load_team(team).memory.notes(scope, owner):
        line = f"{note.id}  {note.scope} {note.owner}: {one_line(note.text, 200)}"
        print(json_format.dumps(asdict(note), default=str) if json else plain(line))


@app.command()
def delete(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    team: TeamOption = None,
    scope: ScopeOption = None,
    owner: OwnerOption = None,
) -> None:
    """Delete by id, or everything of one scope or owner."""
    if bool(ids) == bool(scope or owner):
        raise InputError("Give ids, or else --scope or --owner.")
    memory = load_team(team).memory
    ids = ids or [note.id for note in memory.notes(scope, owner)]
    memory.delete(*ids)
    print(f"Deleted {count(len(ids), 'item')}.")


@app.command()
def index(team: TeamOption = None) -> None:
    """Index what has changed in the team's and its agents' knowledge."""
    print(f"Read {count(len(load_team(team).memory.index()), 'new or changed document')}.")
