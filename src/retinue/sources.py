"""Finding a team from a text that names it: a team file, "module:attribute", or "builtin"."""

import os
from pathlib import Path
from typing import Any

from retinue.core.errors import ConfigError
from retinue.core.references import load_reference
from retinue.storage.open import IN_MEMORY
from retinue.team import Team
from retinue.team_options import FilePath
from retinue.teamfile import names_a_file

BUILT_IN = "builtin"

_IN_FOLDER = " in "  # a run records "module:attribute in /its/folder"


def find_team(
    source: str,
    model: Any = None,
    *,
    store: FilePath | None = None,
    default_store: FilePath = IN_MEMORY,
    folder: Path = Path(),
) -> Team:
    """`store` replaces the team's own, and `default_store` is the last resort."""
    if source == BUILT_IN:
        from retinue.builtin import agents

        return Team(agents())._rebuilt(source, model, store, default_store)
    if names_a_file(source):
        return Team._from_file(folder / source, model, store, default_store)
    reference, _, place = source.partition(_IN_FOLDER)
    home = (folder / place).resolve()
    found = load_reference(reference, home)
    if not isinstance(found, Team):
        raise ConfigError(f"{reference} is a {type(found).__name__}. Name a Team.")
    return found._rebuilt(f"{reference}{_IN_FOLDER}{home}", model, store, default_store)


def relative_source(source: str, folder: Path) -> str:
    """The same team, named so that it is found from `folder` on any machine."""
    if source == BUILT_IN:
        return source
    head, mark, path = ("", "", source) if names_a_file(source) else source.partition(_IN_FOLDER)
    return head + mark + Path(os.path.relpath(path, folder)).as_posix()
