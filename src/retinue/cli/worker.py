"""`retinue worker`."""

import asyncio
import signal
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from retinue.cli.options import ModelOption, TeamOption, load_team
from retinue.core.errors import ConfigError, missing_extra
from retinue.core.names import name_key
from retinue.tracing.text import plain

if TYPE_CHECKING:
    from retinue.core.events import Event


def worker(
    team: TeamOption = None,
    agents: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The agents or pools to serve. Default: all."),
    ] = None,
    model: ModelOption = None,
    slots: Annotated[
        int, typer.Option(min=1, max=10_000, help="Tasks at once, for each of its agents.")
    ] = 100,
    drain: Annotated[
        float, typer.Option(min=0, help="Seconds that steps under way get to end, on SIGTERM.")
    ] = 20,
) -> None:
    """Do agents' tasks, for teams with engine: temporal."""
    if not find_spec("temporalio"):
        raise missing_extra("A worker", "temporal")
    from retinue.workers.worker import chosen, working

    runner = load_team(team, model)._runner
    names = [name.strip() for name in (agents or "").split(",") if name.strip()]
    if agents and name_key(agents) in runner.roster.by_key:  # one name, with a comma in it
        names = [agents]
    if agents is not None and not names:
        raise ConfigError("--agents names no agent. Leave it out to serve all of them.")
    served = chosen(runner.roster, names)

    async def work() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        async with working(
            runner.roster, runner.store, served, slots=slots, drain=drain, on_event=_show
        ):
            for number in (signal.SIGINT, signal.SIGTERM):  # Windows has no add_signal_handler
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
            _say(f"Serving {', '.join(served)}. Ctrl-C stops it.")
            await stop.wait()
            _say("Finishing the steps under way.")

    asyncio.run(work())


def _show(event: "Event") -> None:
    """Only which task, since a service's log should not hold what users and models say."""
    if event.type == "task_taken":
        _say(f"run {event.run}: {event.agent} takes task {event.task}")


def _say(line: str) -> None:
    print(plain(line), file=sys.stderr, flush=True)
