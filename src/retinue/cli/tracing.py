"""`retinue trace`, `stats` and `replay`."""

import json as json_format
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from retinue.cli.history import LastOption, SinceOption, StatusOption, ThreadOption, run_filter
from retinue.cli.options import JsonOption, TeamOption, load_team, open_the_store
from retinue.core.errors import InputError
from retinue.core.text import count
from retinue.tracing.text import plain

RunId = Annotated[str, typer.Argument(metavar="RUN_ID")]

_TEST = '''\
"""Fails when the team's prompts or decisions leave those of the run recorded beside this file."""

from pathlib import Path

from retinue.testing import assert_replays


def test_{name}_replays():
    assert_replays({team!r}, Path(__file__).with_suffix(".json"))
'''


def trace(
    run_id: RunId,
    json: Annotated[
        bool, typer.Option("--json", help="Print every event whole, as a JSON list.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Write a page.")
    ] = None,
) -> None:
    """Show what a run did."""
    from retinue.core.threads import wait_for
    from retinue.storage.stored_runs import load_journal
    from retinue.tracing.trace import Trace

    journal = wait_for(load_journal(open_the_store(), run_id))
    if html:
        _write(html, Trace(journal).html())
    if json:
        print(
            "[\n"
            + ",\n".join(json_format.dumps(e.model_dump(mode="json")) for e in journal)
            + "\n]"
        )
    elif not html:
        print(Trace(journal))


def stats(
    run_ids: Annotated[list[str] | None, typer.Argument(metavar="[RUN_ID]...")] = None,
    status: StatusOption = None,
    thread: ThreadOption = None,
    since: SinceOption = None,
    last: LastOption = 1000,
    json: JsonOption = False,
) -> None:
    """Measure some runs, or the latest ones."""
    from retinue.core.threads import wait_for
    from retinue.storage.stored_runs import load_journal
    from retinue.tracing.stats import Stats
    from retinue.tracing.timeline import Timeline

    store = open_the_store()
    ids = run_ids or [
        run.id for run in wait_for(store.runs(run_filter(status, thread, since, last)))
    ]
    found = Stats(Timeline(wait_for(load_journal(store, id))) for id in ids)
    if json:
        print(
            json_format.dumps(
                {key: getattr(found, key) for key in ("team", "agents", "tiers", "findings")}
            )
        )
        return
    statuses = "".join(f", {number} {name}" for name, number in found.team["statuses"].items())
    print(f"{count(len(ids), 'run')}{statuses}")
    if ids:
        print("Routes:", ", ".join(f"{tier} {share:.0%}" for tier, share in found.tiers.items()))
        print(
            plain(
                "\n".join(["", *_table({**found.agents, "all": found.team}), "", *found.findings])
            )
        )


def replay(
    run_id: RunId,
    team: TeamOption = None,
    export: Annotated[
        Path | None, typer.Option("--export", metavar="FILE.py", help="Write a pytest test of it.")
    ] = None,
) -> None:
    """Rerun a run from its recording, and report where today's team first differs."""
    from retinue.core.threads import wait_for
    from retinue.sources import relative_source
    from retinue.storage.stored_runs import export_run, load_record

    store = open_the_store()
    loaded = load_team(team or wait_for(load_record(store, run_id)).team)
    if difference := loaded.replay(run_id):
        print(plain(str(difference)))
        raise typer.Exit(1)
    print(f"Run {run_id} replays with no difference.")
    if export:
        source = relative_source(loaded._runner.source or "", export.resolve().parent)
        learned = [(example.text, example.agent) for example in loaded.examples.accepted()]
        _write(export.with_suffix(".json"), wait_for(export_run(store, run_id, learned)))
        _write(
            export.with_suffix(".py"), _TEST.format(name=re.sub(r"\W", "_", run_id), team=source)
        )


def _table(rows: dict[str, dict[str, Any]]) -> list[str]:
    cells = [
        [
            "agent",
            "tasks",
            "failed",
            "handoffs",
            "p50 s",
            "p95 s",
            "work s",
            "wait s",
            "calls",
            "tokens",
            "cost",
        ]
    ]
    for name, row in rows.items():
        seconds = (f"{row[f'{key}_seconds']:.1f}" for key in ("p50", "p95", "working", "waiting"))
        used = [row["model_calls"], row["input_tokens"] + row["output_tokens"]]
        counts = [f"{row['tasks']:,}", f"{row['failures']:,}", f"{row['handoffs_per_task']:.0%}"]
        cells.append(
            [
                name,
                *counts,
                *seconds,
                *(f"{n:,}" for n in used),
                "?" if row["cost"] is None else f"${row['cost']:.3f}",
            ]
        )
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells]


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    typer.echo(f"Wrote {path}", err=True)
