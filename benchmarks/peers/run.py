"""Retinue beside its peers, against one scripted server on loopback.

python benchmarks/peers/run.py [--contenders NAME...] [--scenarios NAME...] [--repeats N]
"""

import argparse
import asyncio
import resource
import sys
from contextlib import AsyncExitStack, suppress

import environments
from contenders import CONTENDERS, Contender
from jobs import Unmeasured
from process import Process, launch
from report import Results, markdown
from scenarios import SCENARIOS
from server import Server
from teams.roles import WIDTH


async def compare(contenders: list[Contender], scenarios: list[str], repeats: int) -> Results:
    """Contenders take turns at each scenario, so that a slow minute falls on all of them."""
    results = Results()
    async with Server().listening() as server:
        for repeat in range(repeats):
            first = repeat % len(contenders)
            async with AsyncExitStack() as stack:
                processes = [
                    await stack.enter_async_context(launch(contender, server))
                    for contender in contenders[first:] + contenders[:first]
                ]
                for process in processes:  # none may still be importing while another is measured
                    with suppress(Unmeasured):  # its first scenario will report it
                        await process.cpu_seconds()
                for scenario in scenarios:
                    for process in processes:
                        await _measure(scenario, process, results)
    return results


async def _measure(name: str, process: Process, results: Results) -> None:
    contender, scenario = process.contender, SCENARIOS[name]
    if scenario.team not in contender.teams or (contender, name) in results.failures:
        return
    try:
        figures = await scenario.measure(process)
    except Unmeasured as problem:
        said = results.failures[contender, name] = str(problem)
    else:
        said = ", ".join(f"{figure} {value:.2f}" for figure, value in figures.items())
        for figure, value in figures.items():
            results.samples[contender, name, figure].append(value)
    print(f"{name:7} {contender.name:19} {said}", file=sys.stderr)


def _allow_a_socket_per_subtask() -> None:
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * WIDTH * len(CONTENDERS)  # idle contenders keep their connections open
    if 0 <= allowed < wanted:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if most < 0 else min(wanted, most), most)
        )


def main() -> int:
    names = [contender.name for contender in CONTENDERS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--contenders", nargs="+", choices=names, default=names)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument("--repeats", type=int, default=3)
    chosen = parser.parse_args()
    if chosen.repeats < 1:
        parser.error("--repeats must be at least 1")
    contenders = [contender for contender in CONTENDERS if contender.name in chosen.contenders]
    scenarios = [name for name in SCENARIOS if name in chosen.scenarios]
    for contender in contenders:
        environments.programs(contender.environment)
    _allow_a_socket_per_subtask()
    results = asyncio.run(compare(contenders, scenarios, chosen.repeats))
    print(markdown(results, contenders, scenarios))
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
