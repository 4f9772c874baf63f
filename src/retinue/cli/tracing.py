"""`retinue trace`, `stats` and `replay`."""

import json as json_format
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from retinue.cli.history import LastOption, SinceOption, StatusOption, ThreadOption, run_filter
from retinue.cli.options import (
    JsonOption,
    OwnerOption,
    TeamOption,
    UserFilter,
    find_run,
    load_team,
    open_the_store,
)
from retinue.core.errors import InputError
from retinue.core.text import count, dollars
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
    team: TeamOption = None,
    json: Annotated[
        bool, typer.Option("--json", help="Print every event whole, as a JSON list.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Write a page.")
    ] = None,
) -> None:
    """Show what a run did."""
    from retinue.tracing.trace import Trace

    _, store, journal = find_run(team, run_id)
    if html:
        _write(html, Trace(journal, store.blobs).html())
    if json:
        print(
            "[\n"
            + ",\n".join(json_format.dumps(e.model_dump(mode="json")) for e in journal)
            + "\n]"
        )
    elif not html:
        print(Trace(journal, store.blobs))


def stats(
    run_ids: Annotated[list[str] | None, typer.Argument(metavar="[RUN_ID]...")] = None,
    team: TeamOption = None,
    status: StatusOption = None,
    thread: ThreadOption = None,
    user: UserFilter = None,
    owner: OwnerOption = None,
    since: SinceOption = None,
    last: LastOption = 1000,
    json: JsonOption = False,
) -> None:
    """Measure some runs, or the latest ones."""
    from retinue.core.events import Event
    from retinue.core.threads import iterate
    from retinue.storage.stored_runs import load_journals
    from retinue.tracing.stats import Stats

    if run_ids:
        journals: Iterable[list[Event]] = (find_run(team, id).journal for id in run_ids)
    else:
        wanted = run_filter(status, thread, user, owner, since, last)
        journals = iterate(load_journals(open_the_store(team), wanted))
    found = Stats.of(journals)
    if json:
        print(json_format.dumps(found.as_dict()))
        return
    statuses = "".join(f", {number} {name}" for name, number in found.team["statuses"].items())
    print(f"{count(found.team['runs'], 'run')}{statuses}")
    if found.team["runs"]:
        print("Routes:", ", ".join(f"{tier} {share:.0%}" for tier, share in found.tiers.items()))
        tables = [_agents_table({**found.agents, "all": found.team}), _users_table(found.users)]
        print(plain("\n\n".join(["", *filter(None, [*tables, "\n".join(found.findings)])])[1:]))


def replay(
    run_id: RunId,
    team: TeamOption = None,
    export: Annotated[
        Path | None, typer.Option("--export", metavar="FILE.py", help="Write a pytest test of it.")
    ] = None,
) -> None:
    """Rerun a run from its recording, and report where today's team first differs."""
    from retinue.core.record import RunRecord
    from retinue.core.threads import wait_for
    from retinue.sources import relative_source
    from retinue.storage.stored_runs import export_run

    location, store, journal = find_run(team, run_id)
    loaded = load_team(team or RunRecord.of(journal).team, store=location)
    if difference := loaded.replay(run_id):
        print(plain(str(difference)))
        raise typer.Exit(1)
    print(f"Run {run_id} replays with no difference.")
    if export:
        _check_is_an_export(export.with_suffix(".py"), _TEST.partition("\n")[0])
        _check_is_an_export(export.with_suffix(".json"), '{\n "earlier":')
        source = relative_source(loaded._runner.source or "", export.resolve().parent)
        learned = [(example.text, example.agent) for example in loaded.examples.accepted()]
        _write(export.with_suffix(".json"), wait_for(export_run(store, run_id, learned)))
        _write(
            export.with_suffix(".py"), _TEST.format(name=re.sub(r"\W", "_", run_id), team=source)
        )


def _agents_table(rows: dict[str, dict[str, Any]]) -> str:
    heads = ["agent", "tasks", "failed", "handoffs", "p50 s", "p95 s", "work s", "wait s"]
    cells = [[*heads, "calls", "tokens", "cost"]]
    for name, row in rows.items():
        seconds = (f"{row[f'{key}_seconds']:.1f}" for key in ("p50", "p95", "working", "waiting"))
        counts = [f"{row['tasks']:,}", f"{row['failures']:,}", f"{row['handoffs_per_task']:.0%}"]
        cells.append([name, *counts, *seconds, *_used(row)])
    return _aligned(cells)


def _users_table(rows: dict[str, dict[str, Any]]) -> str:
    cells = [[name, f"{row['runs']:,}", *_used(row)] for name, row in rows.items()]
    return _aligned([["user", "runs", "calls", "tokens", "cost"], *cells]) if rows else ""


def _used(row: dict[str, Any]) -> list[str]:
    cost = dollars(row["cost"])
    return [f"{row['model_calls']:,}", f"{row['input_tokens'] + row['output_tokens']:,}", cost]


def _aligned(cells: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    rows = ([name.ljust(first), *map(str.rjust, rest, widths)] for name, *rest in cells)
    return "\n".join(map("  ".join, rows))


def _check_is_an_export(path: Path, start: str) -> None:
    if path.is_file() and not path.read_text("utf-8", "replace").startswith(start):
        raise InputError(f"{path} exists, and is no earlier export. Name another file.")


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    typer.echo(f"Wrote {path}", err=True)
