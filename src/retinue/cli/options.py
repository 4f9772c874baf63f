"""The options that commands share, and finding the team and the store that they name."""

import os
import shlex
import sys
from contextlib import redirect_stdout, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from retinue.core.collector import collector_paused
from retinue.core.decoding import encoding_of
from retinue.core.errors import ConfigError, InputError, RetinueError

if TYPE_CHECKING:
    from retinue.core.events import Event
    from retinue.core.record import RunRecord
    from retinue.storage.store import Store
    from retinue.team import Team

_MOST_LOOKED_AT = 50

TeamOption = Annotated[
    str | None,
    typer.Option(
        "--team",
        metavar="T",
        help="A team file or module:attribute. Default: RETINUE_TEAM, else team.yaml or "
        "graph:team in this folder, else the built-in team.",
    ),
]
ModelOption = Annotated[
    str | None,
    typer.Option("--model", metavar="M", help='The team\'s model: "provider:NAME" or "local".'),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


UserFilter = Annotated[
    str | None, typer.Option("--user", metavar="ID", help="Only this user's runs.")
]
OwnerOption = Annotated[
    str | None,
    typer.Option(
        "--owner", metavar="NAME", help="Only what this token of a server made; '' for no token."
    ),
]


@cache
def read_env_file() -> None:
    """What the shell sets wins over .env."""
    if Path(".env").is_file():
        from dotenv import load_dotenv

        try:
            load_dotenv(".env", encoding=encoding_of(Path(".env").read_bytes()) or "utf-8")
        except (ValueError, OSError) as error:
            raise ConfigError(f"Cannot read .env: {error}. Save it as UTF-8.") from None


def read_limits(given: list[str] | None) -> dict[str, str]:
    if malformed := [text for text in given or () if "=" not in text]:
        raise InputError(f"--limit takes NAME=N, as in model_calls=1000, not {malformed[0]!r}.")
    pairs = (text.split("=", 1) for text in given or ())
    return {name.strip().replace("-", "_"): value for name, value in pairs}


def login() -> str | None:
    """The account that runs the command."""
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a number with no name
        return str(os.getuid()) if hasattr(os, "getuid") else None


def load_team(team: str | None, model: str | None = None, store: Any = None) -> "Team":
    """`store` replaces the team's own."""
    with collector_paused():
        from retinue.sources import BUILT_IN, find_team

    source = _source(team) or BUILT_IN
    if model and model.startswith("local:") and Path(model[6:]).is_file():
        model = f"local:{Path(model[6:]).resolve()}"
    with redirect_stdout(sys.stderr):  # a module that prints must not spoil the results
        return find_team(source, model, store=store, default_store=_default_store())


def open_the_store(team: str | None, *, to_delete: bool = False) -> "Store":
    """Only the team can say which store to delete from. To read, the default may have to do."""
    from retinue.storage.open import open_store
    from retinue.teamfile import names_a_file

    own = _own_store(team) if to_delete or team else _own_store_if_readable(team)
    if own is not None and not names_a_file(_source(team) or ""):
        note_former_store(load_team(team))
    return open_store(_store_location(own))


def note_former_store(team: "Team", thread: str | None = None) -> None:
    """Say where an earlier release put the runs of a Python team that has a store of its own."""
    from retinue.core.events import RunStarted
    from retinue.core.threads import iterate
    from retinue.storage.open import open_store
    from retinue.storage.sqlite import SqliteStore
    from retinue.storage.store import RunFilter
    from retinue.storage.stored_runs import load_journals
    from retinue.teamfile import names_a_file
    from retinue.tracing.text import plain

    runner = team._runner
    if runner.roster.settings.store is None or names_a_file(runner.source or ""):
        return
    with suppress(RetinueError):  # a store that the team does not use must not stop the command
        former = open_store(_store_location(None))
        is_absent = isinstance(former, SqliteStore) and not former.path.exists()
        if is_absent or former.place == runner.store.place:
            return
        latest = iterate(load_journals(former, RunFilter(thread, last=_MOST_LOOKED_AT)))
        if any(isinstance(run[0], RunStarted) and run[0].team == runner.source for run in latest):
            note = (
                f"Earlier runs of this {'thread' if thread else 'team'} lie {former.place}, and "
                "the command line now uses the team's own store. To list them: retinue runs "
                "--team builtin. To carry their threads on, make that the team's store."
            )
            print(plain(note), file=sys.stderr)


class StoredRun(NamedTuple):
    location: Any
    store: "Store"
    journal: list["Event"]


def find_run(team: str | None, id: str) -> StoredRun:
    """Look in the team's own store, and then in the one that a team without one uses."""
    from retinue.core.threads import wait_for
    from retinue.storage.open import open_store
    from retinue.storage.stored_runs import load_journal

    errors = []
    for location in dict.fromkeys(map(_store_location, (_own_store_if_readable(team), None))):
        try:
            store = open_store(location)
            return StoredRun(location, store, wait_for(load_journal(store, id)))
        except InputError as error:
            errors.append(error)
    raise InputError(f"{errors[0]} If its team has a store of its own, name the team with --team.")


def team_of_run(team: str | None, model: str | None, id: str) -> tuple["Team", "RunRecord"]:
    """The team that is named, or else the one that the run began with."""
    from retinue.core.record import RunRecord

    found = find_run(team, id)
    record = RunRecord.of(found.journal)
    return load_team(team or record.team, model or record.model, found.location), record


def team_flag(team: "Team") -> str:
    """What a later command needs in order to find this team's runs."""
    runner = team._runner
    if runner.roster.settings.store in (None, _store_location(None)):
        return ""
    return f" --team {shlex.quote(runner.source or '')}"


def _default_store() -> Path:
    from retinue.storage.open import default_home

    return default_home() / "runs.sqlite"


def _store_location(own: Any) -> Any:
    from retinue.storage.open import store_location

    return store_location(own, _default_store())


def _own_store(team: str | None) -> Any:
    """A team file tells it without the time that it takes to build the team."""
    from retinue.teamfile import names_a_file, store_in

    if (source := _source(team)) in (None, "builtin"):
        return None
    assert source
    return (
        store_in(source)
        if names_a_file(source)
        else load_team(source)._runner.roster.settings.store
    )


def _own_store_if_readable(team: str | None) -> Any:
    from retinue.tracing.text import plain

    read_env_file()  # it may name the store, so a fault in it is not passed over
    try:
        return _own_store(team)
    except ConfigError as error:
        note = (
            f"The team cannot be read: {error}\n"
            "Looking where a team with no store keeps its runs. RETINUE_STORE names another place."
        )
        print(plain(note), file=sys.stderr)
        return None


def _source(team: str | None) -> str | None:
    read_env_file()
    return team or os.environ.get("RETINUE_TEAM") or _team_in_this_folder()


def _team_in_this_folder() -> str | None:
    for name in ("team.yaml", "team.yml"):
        if Path(name).is_file():
            return name
    for module in (Path("graph/__init__.py"), Path("graph.py")):
        # Many projects have a module of this name that is no team, and it should not be run.
        if module.is_file() and b"team" in module.read_bytes():
            return "graph:team"
    return None
