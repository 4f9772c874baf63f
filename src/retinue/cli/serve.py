"""`retinue serve`."""

from pathlib import Path
from typing import Annotated

import typer

from retinue.cli.options import ModelOption, TeamOption, load_team


def serve(
    team: TeamOption = None,
    model: ModelOption = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs RETINUE_TOKENS.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any free one.")] = 8000,
    concurrency: Annotated[int, typer.Option(metavar="N", help="Runs at work at once.")] = 500,
    queue: Annotated[
        int, typer.Option(metavar="N", help="Runs that may wait, for each token.")
    ] = 10_000,
    drain: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long runs may finish after SIGTERM.")
    ] = 20,
    upload_mb: Annotated[int, typer.Option(metavar="N", help="The largest upload.")] = 100,
    readers: Annotated[
        int, typer.Option(metavar="N", help="Streams open at once, for each token.")
    ] = 2_000,
    rate: Annotated[
        str, typer.Option(metavar="N/TIME", help="New runs for each token, or none for no limit.")
    ] = "15000/5min",
    daily_cost: Annotated[
        float, typer.Option(metavar="DOLLARS", help="What each token may spend in a day, or inf.")
    ] = 1_000,
    daily_tokens: Annotated[
        float, typer.Option(metavar="N", help="Model tokens for each token in a day, or inf.")
    ] = 1_000_000_000,
    webhook: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Post results here, signed with RETINUE_WEBHOOK_SECRET."),
    ] = None,
    consumer: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE:FUNCTION", help="Call this with each run that comes to rest."),
    ] = None,
    cors: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="Let pages of this origin call the server."),
    ] = None,
) -> None:
    """Serve the team over HTTP."""
    from retinue.core.references import load_reference
    from retinue.server.server import Server

    Server(
        load_team(team, model),
        webhooks=webhook or (),
        consumers=[load_reference(name, Path.cwd()) for name in consumer or ()],
        concurrency=concurrency,
        queue=queue,
        drain=drain,
        upload_mb=upload_mb,
        readers=readers,
        rate=None if rate.lower() == "none" else rate,
        daily_cost=daily_cost,
        daily_tokens=daily_tokens,
        cors=cors or (),
    ).run(host, port)
