"""The command line. Commands import the library when they run, so that `--help` is instant."""

import logging
import sys
from typing import Annotated

import typer

from retinue.cli import (
    cases,
    files,
    history,
    mapping,
    mcp,
    memory,
    project,
    routing,
    runs,
    serve,
    steering,
    teams,
    tracing,
    worker,
)
from retinue.core.errors import RetinueError
from retinue.core.progress_log import progress_log
from retinue.tracing.text import plain

app = typer.Typer(
    help="Run a team of specialist agents.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    runs.run,
    runs.resume,
    runs.chat,
    serve.serve,
    mcp.mcp,
    worker.worker,
    steering.follow,
    steering.send,
    steering.add_task,
    steering.cancel,
    files.diff,
    files.files,
    history.forget,
    teams.check,
    cases.test,
    project.init,
    teams.schema,
    routing.route,
    tracing.trace,
    tracing.stats,
    tracing.replay,
):
    app.command()(command)
app.command("map")(mapping.map_rows)
app.command("eval")(routing.evaluate)
app.add_typer(history.app, name="runs")
app.add_typer(routing.examples_app, name="examples")
app.add_typer(memory.app, name="memory")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"retinue {version('retinue')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None: ...


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looks stderr up each time, since the live tree stands in for it while it is shown.
        print(plain(self.format(record)), file=sys.stderr)


def main() -> None:
    logger = logging.getLogger("retinue")
    logger.addHandler(_Notices())
    logger.propagate = False
    progress_log.setLevel(logging.INFO)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="retinue")
    except RetinueError as error:
        print(f"Error: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)
