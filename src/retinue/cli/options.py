"""The options that commands share, and finding the team and the store that they name."""

import os
import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retinue.core.errors import ConfigError
from retinue.core.importing import collector_paused

if TYPE_CHECKING:
    from retinue.storage.store import Store
    from retinue.team import Team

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


@cache
def read_env_file() -> None:
    """As under `langgraph dev`, what .env sets wins over the shell."""
    if Path(".env").is_file():
        from dotenv import load_dotenv

        try:
            load_dotenv(".env", override=True, encoding="utf-8-sig")
        except (ValueError, OSError) as error:
            raise ConfigError(f"Cannot read .env: {error}. Save it as UTF-8.") from None


def _store_location() -> str:
    from retinue.storage.open import default_home

    read_env_file()
    return os.environ.get("RETINUE_STORE") or str(default_home() / "runs.sqlite")


def open_the_store() -> "Store":
    from retinue.storage.open import open_store

    return open_store(_store_location())


def load_team(team: str | None, model: str | None = None) -> "Team":
    with collector_paused():
        from retinue.sources import BUILT_IN, find_team

    store = _store_location()
    source = team or os.environ.get("RETINUE_TEAM") or _team_in_this_folder() or BUILT_IN
    if model and model.startswith("local:") and Path(model[6:]).is_file():
        model = f"local:{Path(model[6:]).resolve()}"
    with redirect_stdout(sys.stderr):  # a module that prints must not spoil the results
        return find_team(source, model, store)


def _team_in_this_folder() -> str | None:
    for name in ("team.yaml", "team.yml"):
        if Path(name).is_file():
            return name
    for module in (Path("graph/__init__.py"), Path("graph.py")):
        # Many projects have a module of this name that is no team, and it should not be run.
        if module.is_file() and b"team" in module.read_bytes():
            return "graph:team"
    return None
