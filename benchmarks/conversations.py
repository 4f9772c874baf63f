"""What a turn of a real dialogue costs in model calls, and how often a thread is moved wrongly.

    python benchmarks/conversations.py DIALOGUES.jsonl [--dev] [--seeds 3]

The examples come from every other dialogue, and the rest are reported. With --dev the first half
is run instead, for tuning; it holds the examples themselves.
The model is scripted, and always knows the right agent.
"""

import argparse
import asyncio
import json
import os
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from intervals import share

from retinue import Agent, Team
from retinue.testing import ScriptedModel, handoff

EXAMPLES = 20

Dialogue = list[dict[str, str]]


def draw_examples(dialogues: list[Dialogue], seed: int) -> dict[str, list[str]]:
    """Requests that open a subject. An agent that has too few of those gets other turns too."""
    turns = [
        (place > 0 and dialogue[place - 1]["agent"] == turn["agent"], turn)
        for dialogue in dialogues
        for place, turn in enumerate(dialogue)
    ]
    random.Random(seed).shuffle(turns)
    examples = defaultdict(list)
    for _, turn in sorted(turns, key=lambda each: each[0]):
        examples[turn["agent"]].append(turn["text"])
    return {agent: texts[:EXAMPLES] for agent, texts in examples.items()}


async def play(dialogues: list[Dialogue], examples: dict[str, list[str]], routes: bool) -> Counter:
    def reply(seen):
        return turn["reply"] if seen.agent == turn["agent"] else handoff(turn["agent"])

    agents = [Agent(name, name, examples=texts * routes) for name, texts in examples.items()]
    model, tally = ScriptedModel(reply), Counter()
    team = Team(agents, model=model)
    for thread, dialogue in enumerate(dialogues):
        for place, turn in enumerate(dialogue):
            run = await team.arun(turn["text"], thread=f"t{thread}")
            assert (run.answer, run.tasks[0].agent) == (turn["reply"].strip(), turn["agent"]), run
            if place == 0:
                kind = "first"
            else:
                kind = "follow-up" if dialogue[place - 1]["agent"] == turn["agent"] else "change"
            tally.update({"turns": 1, "calls": run.usage.model_calls, kind: 1})
            tally[f"{kind} right"] += run.route.agent == turn["agent"] and run.route.by != "model"
        model.seen.clear()
    return tally


def show(name: str, tally: Counter) -> None:
    moved = tally["follow-up"] - tally["follow-up right"]
    print(
        f"{name}: {tally['calls'] / tally['turns']:.3f} calls a turn, of {tally['turns']:,}; "
        f"follow-ups moved away {share(moved, tally['follow-up'])}; with no model, "
        f"first requests routed {share(tally['first right'], tally['first'])} "
        f"and changes of subject {share(tally['change right'], tally['change'])}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    dialogues = [json.loads(line)["turns"] for line in args.data.read_bytes().splitlines()]
    tuning = dialogues[::2]
    played = tuning if args.dev else dialogues[1::2]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RETINUE_CACHE"] = scratch
        for seed in range(args.seeds):
            examples = draw_examples(tuning, seed)
            show(f"Draw {seed + 1}", asyncio.run(play(played, examples, routes=True)))
        show("No router", asyncio.run(play(played, examples, routes=False)))


if __name__ == "__main__":
    main()
