"""Showing a run: its progress on stderr while it works, then its result on stdout."""

import json
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import typer

from retinue.cli.options import team_flag
from retinue.cli.progress import ProgressDisplay
from retinue.core.errors import InputError, StoreError
from retinue.core.outcome import CANCELLED
from retinue.core.run import Run
from retinue.core.text import one_line
from retinue.interruption import Interrupted
from retinue.team import Team
from retinue.tracing.text import plain

EXIT_STATUS = {"done": 0, "needs_input": 3, "partial": 4}


def watch(team: Team, id: str, work: Callable[..., Run], /, *args: Any, **options: Any) -> Run:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    progress = ProgressDisplay(team.events)
    try:
        # What a tool prints is progress, not a result.
        with progress, redirect_stdout(sys.stderr):
            run = work(*args, **options, on_event=progress.hear, tokens=progress.is_live)
        if run.id == options.get("id") and not progress.run_id:
            print(
                f"Run {plain(id)} is in the store already, and was not run again.", file=sys.stderr
            )
        return run
    except KeyboardInterrupt:
        with suppress(InputError):  # there is no run yet
            run = team.get(progress.run_id or id)
            if progress.run_id or run.status in ("running", "cancelled"):
                return run
        raise Interrupted("Interrupted before any work began.") from None
    except StoreError as error:
        if not progress.run_id:
            raise
        print(f"Error: {plain(str(error))}", file=sys.stderr)
        raise typer.Exit(1) from None


def report(team: Team, run: Run, as_json: bool, out: Path | None) -> int:
    """Print the run, and return the exit status."""
    if as_json:
        print(json.dumps(run.model_dump(mode="json")), flush=True)
    elif text := result_text(run):
        print(plain(text), flush=True)
    status, flag, notes = EXIT_STATUS.get(run.status, 1), team_flag(team), []
    try:
        notes += [f"Saved {path}" for path in team.save_files(run.id, out)] if out else []
    except InputError as refusal:
        status, notes = 2, [f"Error: {refusal}"]
    if status == 2 or not out:
        changed = {"wrote": [file.path for file in run.files], "deleted": run.deleted}
        said = [
            f"{how} {one_line(', '.join(paths), 300)}" for how, paths in changed.items() if paths
        ]
        review, save = f"retinue diff {run.id}{flag}", f"retinue files {run.id}{flag} --out DIR"
        notes += [f"It {' and '.join(said)}. To review: {review}\nTo save: {save}"] if said else []
    else:
        notes += [f"Deleted {out / path}, if it was there" for path in run.deleted]
    for note in filter(None, [*notes, _advice(run, f"retinue resume {run.id}{flag}")]):
        print(plain(note), file=sys.stderr)
    return status


def result_text(run: Run) -> str | None:
    if run.status == "needs_input" and run.reason:  # it asks which question an answer is for
        return run.reason
    return "\n".join(f"{q.agent} asks ({q.id}): {q.text}" for q in run.questions) or run.answer


def _advice(run: Run, resume: str) -> str | None:
    if run.questions:
        samples = {q.id: "yes" if q.kind == "approval" else '"..."' for q in run.questions[:3]}
        answers = [f"--answer {id}={sample}" for id, sample in samples.items()]
        return f"To answer: {resume} {' '.join(answers)}"
    if run.status == "done":
        return run.reason
    if run.status == "partial":
        return f"The answer is partial. To try again what is missing: {resume}"
    if run.status == "running" or (run.status, run.reason) == ("cancelled", CANCELLED):
        return f"{CANCELLED} To carry on: {resume}"
    option = (
        " --limit NAME=N" if run.status == "stopped" and " limit of " in (run.reason or "") else ""
    )
    return f"{run.status.capitalize()}. {run.reason or ''}\nTo carry on: {resume}{option}"
