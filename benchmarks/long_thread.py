"""The CPU of a late turn of a thread, against that of an early one.

    python benchmarks/long_thread.py

Each figure is the mean of the 20 turns up to the one that it names. The model is scripted.
"""

import asyncio
import tempfile
import time
from statistics import mean

from retinue import Agent, Team
from retinue.testing import ScriptedModel

EARLY, LATE, AROUND = 50, 1_000, 20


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


def main() -> None:
    print(f"| Store | Words | Turn {EARLY} | Turn {LATE:,} | Ratio |\n|---|---|---|---|---|")
    for store in "memory", "SQLite":
        for words in 1, 60:
            with tempfile.TemporaryDirectory() as folder:
                seconds = asyncio.run(
                    cpu_of_turns(folder if store == "SQLite" else ":memory:", words)
                )
            early, late = (1000 * mean(seconds[end - AROUND : end]) for end in (EARLY, LATE))
            print(f"| {store} | {words} | {early:.1f} ms | {late:.1f} ms | {late / early:.2f} |")


if __name__ == "__main__":
    main()
