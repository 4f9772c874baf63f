"""How cost grows with a plan's width and a team's size.

python benchmarks/scale.py plan | team
"""

import asyncio
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from retinue import Agent, Team
from retinue.testing import ScriptedModel, delegate


def plan():
    """A scripted model, so that nothing hides the engine's own cost. Three fresh processes each."""
    costs = {1_000: [], 10_000: []}
    for _ in range(3):
        for width in costs:
            costs[width].append(apart(wide_run, width))
    for width, runs in costs.items():
        cpu, peak = zip(*runs, strict=True)
        print(f"{width:,} subtasks: {spread(cpu)} ms of CPU each, {max(peak)} MB at the peak")
    print(
        "ratio:",
        spread([wide[0] / narrow[0] for narrow, wide in zip(*costs.values(), strict=True)]),
    )


def team():
    print("500 agents, with the graph:", spread([apart(build, 500) for _ in range(5)]), "s")


def wide_run(width):
    def run(width):
        subtasks = delegate(*[(f"s{n}", "worker", f"Check item {n}") for n in range(width)])
        script = {"supervisor": [subtasks, "Done."], "worker": lambda _: asyncio.sleep(0.001, "Ok")}
        limits = {"subtasks": width, "model_calls": width + 2}
        team = Team([Agent("worker", "Works")], model=ScriptedModel(script), limits=limits)
        assert [task.result for task in team.run("Go").tasks[1:]] == ["Ok"] * width

    run(10)
    started = time.process_time()
    run(width)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return 1000 * (time.process_time() - started) / width, peak


def build(size):
    def look_up(item: str) -> str:
        return item

    started = time.perf_counter()
    agents = [
        Agent(f"desk{n}", f"Handles product {n}", tools=[look_up], keywords=f"product{n}")
        for n in range(size)
    ]
    assert len(Team(agents, model=ScriptedModel([])).graph.nodes) > size
    return time.perf_counter() - started


def apart(measure, size):
    with ProcessPoolExecutor(1) as process:
        return process.submit(measure, size).result()


def spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


if __name__ == "__main__":
    {"plan": plan, "team": team}[sys.argv[1]]()
