"""What is measured. Each scenario gives its figures by name."""

import asyncio
import statistics
import time
from asyncio.subprocess import DEVNULL
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

import environments
from contenders import RETINUE
from dialects import Subtask
from jobs import Audit, Refund, Unmeasured
from process import Process, launch
from teams.roles import KEYWORD, WIDTH

_WITH_KEYWORD = f"My {KEYWORD} shows two charges"
_WITHOUT_KEYWORD = "I have paid two times"
_WARMING_REQUESTS = 5
_REQUESTS = 300  # enough that one full garbage collection does not decide the figure
_WARMING_WIDTH = 10
_CALL_SECONDS = 0.05
_UNEVEN_PLAN = [
    Subtask("first", 0.3),
    Subtask("second", 0.3, ("first",)),
    Subtask("third", 0.3, ("second",)),
    Subtask("long", 0.9),
]


async def wide(team: str, process: Process) -> dict[str, float]:
    """A model plans the subtasks, each makes one call, and the model joins their results."""
    await process.do(team, _flat_audit(process, _WARMING_WIDTH))
    before = await process.cpu_seconds()
    await process.do(team, _flat_audit(process, WIDTH))
    return {"cpu": (await process.cpu_seconds() - before) * 1000 / WIDTH}


async def desk(complaint: str, process: Process) -> dict[str, float]:
    """One request after another, each of which needs one specialist and one tool call."""

    async def serve(count):
        route = process.contender.route
        return [await process.do("desk", Refund(complaint, route)) for _ in range(count)]

    await serve(_WARMING_REQUESTS)
    before = await process.cpu_seconds()
    jobs = await serve(_REQUESTS)
    return {
        "cpu": (await process.cpu_seconds() - before) * 1000 / _REQUESTS,
        "calls": statistics.mean(len(job.arrivals) for job in jobs),
    }


async def uneven(process: Process) -> dict[str, float]:
    """From the call that makes the plan to the call that joins it, on the server's clock."""
    await process.do("audit", _flat_audit(process, _WARMING_WIDTH))
    ends: dict[str, float] = {}
    for subtask in _UNEVEN_PLAN:
        ends[subtask.id] = subtask.seconds + max((ends[id] for id in subtask.needs), default=0)
    job = await process.do("audit", Audit(_UNEVEN_PLAN, process.contender.plan))
    return {"ratio": (job.joined_at - job.arrivals[0]) / max(ends.values())}


async def start(process: Process) -> dict[str, float]:
    """Until a new process makes its first model call, so that no lazy import goes uncounted."""
    contender = process.contender
    async with launch(contender, process.server) as new:
        job = await new.do("desk", Refund(_WITH_KEYWORD, contender.route))
    figures = {"seconds": job.arrivals[0] - new.started_at}
    if contender is RETINUE:
        figures["help"] = await _help_seconds(process)
    return figures


async def _help_seconds(process: Process) -> float:
    program = environments.programs("retinue") / "retinue"
    settings = environments.settings(process.folder, process.server.url)
    started_at = time.perf_counter()
    child = await asyncio.create_subprocess_exec(
        program, "--help", cwd=process.folder, env=settings, stdout=DEVNULL
    )
    if status := await child.wait():
        raise Unmeasured(f"--help ended with status {status}")
    return time.perf_counter() - started_at


def _flat_audit(process: Process, width: int) -> Audit:
    plan = [Subtask(f"r{number}", _CALL_SECONDS) for number in range(width)]
    return Audit(plan, process.contender.plan)


class Scenario(NamedTuple):
    team: str
    measure: Callable[[Process], Awaitable[dict[str, float]]]


# The wide plans come last, so that what they leave on the heap burdens no other figure.
SCENARIOS = {
    "desk": Scenario("desk", partial(desk, _WITH_KEYWORD)),
    "routed": Scenario("desk", partial(desk, _WITHOUT_KEYWORD)),
    "start": Scenario("desk", start),
    "uneven": Scenario("audit", uneven),
    "wide": Scenario("audit", partial(wide, "audit")),
    "responses": Scenario("responses_audit", partial(wide, "responses_audit")),
    "stored": Scenario("stored_audit", partial(wide, "stored_audit")),
}
