"""Finding a team from a text that names it: a team file, "module:attribute", or "builtin"."""

import logging
import os
from pathlib import Path
from typing import Any

from retinue.core.errors import ConfigError
from retinue.core.references import load_reference
from retinue.team import FilePath, Team

BUILT_IN = "builtin"

_IN_FOLDER = " in "  # a run records "module:attribute in /its/folder"


def find_team(
    source: str, model: Any = None, store: FilePath | None = None, folder: Path = Path()
) -> Team:
    if source == BUILT_IN:
        from retinue.builtin import agents

        return Team(agents())._rebuilt(source, model, store)
    if _names_a_file(source):
        return Team.from_file(folder / source, model=model, store=store)
    reference, _, place = source.partition(_IN_FOLDER)
    home = (folder / place).resolve()
    found = load_reference(reference, home)
    if not isinstance(found, Team):
        raise ConfigError(f"{reference} is a {type(found).__name__}. Name a Team.")
    team = found._rebuilt(f"{reference}{_IN_FOLDER}{home}", model, store)
    own, used = found._runner.store, team._runner.store
    if store and own.home and own.place != used.place:
        logging.getLogger("retinue").warning(
            "The command line keeps runs %s, not in the team's store. RETINUE_STORE names another.",
            used.place,
        )
    return team


def relative_source(source: str, folder: Path) -> str:
    """The same team, named so that it is found from `folder` on any machine."""
    if source == BUILT_IN:
        return source
    head, mark, path = ("", "", source) if _names_a_file(source) else source.partition(_IN_FOLDER)
    return head + mark + Path(os.path.relpath(path, folder)).as_posix()


def _names_a_file(source: str) -> bool:
    return ":" not in source or source.lower().endswith((".yaml", ".yml", ".json"))
