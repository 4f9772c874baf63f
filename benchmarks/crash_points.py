"""Crashes the runs of random teams after each of their journal's writes in turn.

    python benchmarks/crash_points.py [--points 10000] [--seed 0]

A crash comes at the worst moment: the journal ends with that write, but all that the run did before
its next write has happened. A new team then takes the run to its end.
"""

import argparse
import asyncio
import copy
import itertools
import json
import logging
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from random_teams import ENDED, World, random_team

RUN = "r"


async def crashes_of(seed):
    """For each write of that team's run, the writes until then and the world at the next one."""
    world, writes, crashes = World(), [], []
    team = random_team(seed, world)[0]
    store = team._runner.store
    append = store.append

    async def watched(run, events, summary):
        await asyncio.sleep(0.002)  # a write takes time, in which code that does not wait goes on
        if writes:
            crashes.append(([*writes], copy.deepcopy(world)))
        writes.append(copy.deepcopy((events, summary)))
        await append(run, events, summary)

    store.append = watched
    await to_the_end(team, await team.arun("Go", id=RUN), set())
    return crashes


async def to_the_end(team, run, answered):
    while run.status == "needs_input":
        if (question := run.questions[0].id) in answered:
            break
        answered.add(question)
        run = await team.aresume(RUN, {question: "So"})
    return run


async def faults_after(seed, writes, world):
    team, _, limits, *_ = random_team(seed, world)
    for events, summary in writes:
        await team._runner.store.append(RUN, events, summary)
    before, called = await team._runner.store.load(RUN), len(world.calls)
    answered = {event.question for event in before if event.type == "question_answered"}
    run = await to_the_end(team, await team.aresume(RUN), answered)
    journal = await team._runner.store.load(RUN)

    tasks = {task.id: task for task in run.tasks}
    done = (e for e in before if e.type == "task_changed" and e.status == "done")
    given = {event.question for event in journal if event.type == "question_answered"}
    started = {(event.task, event.call) for event in journal if event.type == "tool_started"}
    failed = sum(event.type == "model_failed" for event in journal)  # a limit leaves those out
    return {
        "runs lost or left open": not {task.status for task in run.tasks} <= ENDED
        or any(tasks[event.task].result != event.result for event in done),
        "answers without effect": bool(answered - given) or run.status == "needs_input",
        "finished calls repeated": bool(finished(before, world) & {*world.calls[called:]}),
        "side effects run twice": len(world.effects) > min(len({*world.effects}), len(started)),
        "budgets passed": len(world.calls) - failed > limits["model_calls"]
        or run.usage.input_tokens + run.usage.output_tokens > limits["tokens"],
    }


def finished(journal, world):
    """The model calls whose replies are in the journal. A task makes one call at a time."""
    ends = [event for event in journal if event.type in ("model_replied", "model_failed")]
    calls = {end.task: (call for call in world.calls) for end in ends}
    made = [(end, next(call for call in calls[end.task] if call[0] == end.task)) for end in ends]
    return {call for end, call in made if end.type == "model_replied"}


async def simulate(points, first_seed):
    totals = Counter()
    for seed in itertools.count(first_seed):
        totals["teams"] += 1
        for writes, world in await crashes_of(seed):
            faults = await faults_after(seed, writes, world)
            totals.update({"crash points": 1, **{name: int(it) for name, it in faults.items()}})
            for name in filter(faults.get, faults):
                print(f"Seed {seed}, after write {len(writes)}: {name}", file=sys.stderr)
        if totals["crash points"] >= points:
            return totals
    raise AssertionError("unreachable")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print(json.dumps(asyncio.run(simulate(options.points, options.seed)), indent=1))
