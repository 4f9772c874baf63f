"""`retinue files` and `diff`: what a run has changed in its workspace."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from retinue.cli.options import TeamOption, find_run
from retinue.tracing.text import plain


def files(
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID")],
    team: TeamOption = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", file_okay=False, help="Apply the changes there."),
    ] = None,
) -> None:
    """List or save the files that a run wrote and deleted."""
    from retinue.core.record import RunRecord
    from retinue.storage.saving import save

    _, store, journal = find_run(team, run_id)
    if out:
        save(journal, store.blobs, out)
    record, folder = RunRecord.of(journal), out or Path()
    for file in record.written_files():
        about = f"{file.size:,} bytes, version {file.version} by {file.author}"
        print(plain(f"{folder / file.path}  {about}"))
    for path in record.deleted_files():
        print(plain(f"{folder / path}  deleted"))


def diff(run_id: Annotated[str, typer.Argument(metavar="RUN_ID")], team: TeamOption = None) -> None:
    """Print a run's changes to its files, as a patch for git apply."""
    from retinue.storage.patch import patch_of

    _, store, journal = find_run(team, run_id)
    patch = patch_of(journal, store.blobs)
    if sys.stdout.isatty():
        print(plain(patch.replace("\r\n", "\n")), end="")
    else:
        sys.stdout.buffer.write(patch.encode())
