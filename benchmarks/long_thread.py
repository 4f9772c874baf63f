"""The CPU of a late turn of a thread, against that of an early one.

    python benchmarks/long_thread.py

A turn's figure is the mean of the 20 turns up to it. Each thread is run five times, and the
medians are shown. The model is scripted.
"""

import asyncio
import tempfile
import time
from statistics import mean, median

from scale import spread

from retinue import Agent, Team
from retinue.testing import ScriptedModel

EARLY, LATE, AROUND, REPEATS = 50, 1_000, 20, 5


async def cpu_of_turns(store: str, words: int) -> list[float]:
    model = ScriptedModel(lambda _: "Noted. " * words)
    team = Team([Agent("desk", "Everything", keywords="order")], model=model, store=store)
    seconds = []
    for turn in range(LATE):
        model.seen.clear()
        began = time.process_time()
        await team.arun(f"What about order {turn}?", thread="long")
        seconds.append(time.process_time() - began)
    return seconds


def early_and_late(store: str, words: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        seconds = asyncio.run(cpu_of_turns(folder if store == "SQLite" else ":memory:", words))
    return [1000 * mean(seconds[end - AROUND : end]) for end in (EARLY, LATE)]


def main() -> None:
    print(f"| Store | Words | Turn {EARLY} | Turn {LATE:,} | Ratio |\n|---|---|---|---|---|")
    for store in "memory", "SQLite":
        for words in 1, 60:
            repeats = [early_and_late(store, words) for _ in range(REPEATS)]
            ratio = spread([late / early for early, late in repeats])
            early, late = map(median, zip(*repeats, strict=True))
            print(f"| {store} | {words} | {early:.1f} ms | {late:.1f} ms | {ratio} |")


if __name__ == "__main__":
    main()
