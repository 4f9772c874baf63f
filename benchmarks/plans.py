"""How long plans take against their critical path, and how large runs can be.

python benchmarks/plans.py critical-path | tree | agents | requests
"""

import asyncio
import os
import random
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from retinue import Agent, Team
from retinue.testing import ScriptedModel, call, delegate, handoff

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from desk import Crowd, wired
from provider import Provider


def critical_path():
    """Ten seeded plans of 20 subtasks with calls of 0.3 to 2 s, kept in SQLite."""
    ratios = []
    for seed in range(10):
        dice = random.Random(seed)
        seconds = {f"t{n}": dice.uniform(0.3, 2) for n in range(20)}
        needs = {f"t{n}": [f"t{m}" for m in range(n) if dice.random() < 0.15] for n in range(20)}
        ends = {}
        for id in seconds:
            ends[id] = seconds[id] + max((ends[need] for need in needs[id]), default=0)
        script = {
            id: [lambda _, wait=wait: asyncio.sleep(wait, "Ok")] for id, wait in seconds.items()
        }
        plan = delegate(*[(id, "worker", "Work", needs[id]) for id in seconds])
        with (
            tempfile.TemporaryDirectory() as folder,
            ScriptedModel({"supervisor": [plan, "Done."], **script}) as model,
        ):
            team = Team([Agent("worker", "Works")], model=model, store=Path(folder, "runs.db"))
            started = time.perf_counter()
            assert team.run("Go").status == "done"
            ratios.append((time.perf_counter() - started) / max(ends.values()))
    print(f"run / critical path: median {statistics.median(ratios):.3f}, worst {max(ratios):.3f}")


def tree():
    """5 x 5 x 5 x 5 subtasks on 3 slots."""

    def turn(seen):
        path = seen.messages[1].text.rpartition("\n")[2]
        if len(seen.messages) > 2 or path.count("/") == 4:
            return "Ok"
        return delegate(*[(f"s{n}", "worker", f"{path}/{n}") for n in range(5)])

    crowd, worker = Crowd(), Agent("worker", "Works", delegates_to="worker")
    model = ScriptedModel(crowd.around(turn))
    report(Team([worker], model=model, max_agents=3, limits={"subtasks": 780, "model_calls": 937}))
    print(f"at most {crowd.most} calls in flight")


def agents():
    """One lead creates 1,000 agents and gives each a subtask."""
    names = [f"helper{n}" for n in range(1000)]
    creations = [
        call("add_agent", name=name, description="Helps", instructions=name) for name in names
    ]
    turns = [creations, delegate(*[(name, name, "Work") for name in names]), "Done."]
    model = ScriptedModel({"lead": turns, "*": lambda seen: seen.agent})
    lead = Agent("lead", "Leads", tools="add_agent", keywords="go")
    run = report(Team([lead], model=model, limits={"subtasks": 1000, "model_calls": 1003}))
    print(f"{len({task.result for task in run.tasks[1:]}):,} different agents answered")


def requests():
    """What a help-desk request with one tool call sends to its provider."""
    for request in ("My invoice is wrong", "I paid twice"):
        with Provider() as provider:
            provider.script = {
                "supervisor": [handoff("billing")],
                "billing": [call("refund", order=42), "Refunded."],
            }
            os.environ |= {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": provider.key}
            run = wired(model="openai:test").run(request)
        size = sum(sent.size for sent in provider.requests)
        print(f"by {run.route.by}: {len(provider.requests)} calls, {size:,} request bytes")


def report(team):
    started = time.process_time()
    run = team.run("Go")
    assert {task.status for task in run.tasks} == {"done"}
    cpu, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{len(run.tasks) - 1:,} subtasks, {run.usage.model_calls:,} calls, "
        f"{cpu:.1f} s of CPU, {peak // 1024} MB"
    )
    return run


if __name__ == "__main__":
    {"critical-path": critical_path, "tree": tree, "agents": agents, "requests": requests}[
        sys.argv[1]
    ]()
